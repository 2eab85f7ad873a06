// JSON as apcc prints it: objects keep the order of their keys, and a number that is not finite is
// null. A name from a file may hold any bytes, on which the library's default is to throw.
//
//   JsonLine({{"rank", 3}, {"name", name}});
#ifndef APCC_SUPPORT_JSON_H_
#define APCC_SUPPORT_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace apcc {

using Json = nlohmann::ordered_json;

// In ASCII, without a newline. Bytes that are not UTF-8 become U+FFFD.
std::string JsonLine(const Json& json);

// For text that will be shown: keys and strings are as Printable of support/names/names.h gives
// them, and a whole number has no decimal point. It is UTF-8, and can stand inside an HTML script
// element.
std::string PrintableJsonLine(const Json& json);

}  // namespace apcc

#endif  // APCC_SUPPORT_JSON_H_
