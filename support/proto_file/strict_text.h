// From a text proto or JSON as people write it to what Protobuf reads. Lines keep their numbers.
#ifndef APCC_SUPPORT_PROTO_FILE_STRICT_TEXT_H_
#define APCC_SUPPORT_PROTO_FILE_STRICT_TEXT_H_

#include <optional>
#include <string>
#include <string_view>

namespace apcc {

// Why a text does not parse.
struct TextFault {
  // "LINE:COLUMN", "LINE" or empty.
  std::string place;
  std::string cause;
};

// "LINE", counted from 1.
std::string LineAt(std::string_view text, size_t offset);

// Turns comments and trailing commas into spaces. In fields whose names end in "bytes" or
// "bytes_per_second", turns `80 GiB` and `"900GB/s"` into numbers. Stops at a size that makes no
// sense, or at nesting that is too deep, and `strict` then holds what came before.
std::optional<TextFault> MakeStrict(std::string_view text, std::string& strict);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_STRICT_TEXT_H_
