#include "support/json.h"

#include <cmath>
#include <cstdint>

#include "absl/strings/str_replace.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// Beyond it, a double cannot tell one integer from the next.
constexpr double kLargestWhole = 0x1p53;

Json AsShown(const Json& json) {
  if (json.is_number_float()) {
    const auto number = json.get<double>();
    const bool is_whole = std::abs(number) <= kLargestWhole && number == std::trunc(number);
    return is_whole ? Json(static_cast<int64_t>(number)) : json;
  }
  if (json.is_string()) return Printable(json.get_ref<const std::string&>());
  if (!json.is_structured()) return json;
  Json result = json.is_object() ? Json::object() : Json::array();
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_object()) {
      result[Printable(item.key())] = AsShown(*item);
    } else {
      result.push_back(AsShown(*item));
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
  return absl::StrReplaceAll(Line(AsShown(json), /*ensure_ascii=*/false),
                             {{"<", "\\u003c"}, {">", "\\u003e"}, {"&", "\\u0026"}});
}

}  // namespace apcc
