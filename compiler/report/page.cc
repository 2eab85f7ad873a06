#include "compiler/report/page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/report/page_files.h"
#include "support/names/names.h"

namespace apcc::report {
namespace {

std::string AsText(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

}  // namespace

// What is put in is not searched again, so a name may look like a placeholder.
std::string Html(const Page& page) {
  return absl::StrReplaceAll(kTemplate, {{"{{title}}", AsText(Printable(page.title))},
                                         {"{{summary}}", AsText(page.summary)},
                                         {"{{style}}", kStyle},
                                         {"{{data}}", page.json},
                                         {"{{script}}", absl::StrCat(kSharedScript, page.script)}});
}

}  // namespace apcc::report
