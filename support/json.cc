#include "support/json.h"

#include "absl/strings/str_replace.h"
#include "support/names/names.h"

namespace apcc {
namespace {

Json WithPrintableText(const Json& json) {
  if (json.is_string()) return Printable(json.get_ref<const std::string&>());
  if (!json.is_structured()) return json;
  Json result = json.is_object() ? Json::object() : Json::array();
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_object()) {
      result[Printable(item.key())] = WithPrintableText(*item);
    } else {
      result.push_back(WithPrintableText(*item));
    }
  }
  return result;
}

std::string Line(const Json& json, bool ensure_ascii) {
  return json.dump(/*indent=*/-1, ' ', ensure_ascii, Json::error_handler_t::replace);
}

}  // namespace

std::string JsonLine(const Json& json) { return Line(json, /*ensure_ascii=*/true); }

std::string PrintableJsonLine(const Json& json) {
  // JSON has these characters only inside strings.
  return absl::StrReplaceAll(Line(WithPrintableText(json), /*ensure_ascii=*/false),
                             {{"<", "\\u003c"}, {">", "\\u003e"}, {"&", "\\u0026"}});
}

}  // namespace apcc
