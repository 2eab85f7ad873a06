// One HTML file that holds its style, its script and its data, and fetches nothing.
#ifndef APCC_COMPILER_REPORT_PAGE_H_
#define APCC_COMPILER_REPORT_PAGE_H_

#include <string>
#include <string_view>

namespace apcc::report {

struct Page {
  // Both are plain text. The summary is for a reader without JavaScript.
  std::string_view title;
  std::string_view summary;
  // From PrintableJsonLine. The script finds it in `data`.
  std::string_view json;
  // Runs after the scripts that all pages share.
  std::string_view script;
};

std::string Html(const Page& page);

}  // namespace apcc::report

#endif  // APCC_COMPILER_REPORT_PAGE_H_
