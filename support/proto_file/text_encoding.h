// Text as editors and shells save it.
#ifndef APCC_SUPPORT_PROTO_FILE_TEXT_ENCODING_H_
#define APCC_SUPPORT_PROTO_FILE_TEXT_ENCODING_H_

#include <optional>
#include <string>
#include <string_view>

namespace apcc {

// UTF-8 or UTF-16 as UTF-8 without a byte order mark, or nothing if `bytes` are not text.
std::optional<std::string> DecodeText(std::string_view bytes);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_TEXT_ENCODING_H_
