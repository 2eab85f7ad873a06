#include "support/proto_file/text_encoding.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace apcc {
namespace {

bool IsText(std::string_view bytes) {
  return std::ranges::none_of(
      bytes, [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); });
}

void AppendUtf8(uint32_t code, std::string& text) {
  constexpr uint32_t kLeads[] = {0x00, 0xc0, 0xe0, 0xf0};
  const int rest = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text.push_back(static_cast<char>(kLeads[rest] | code >> (6 * rest)));
  for (int i = rest - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3f)));
  }
}

std::optional<std::string> FromUtf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xf800) == 0xd800) {
      at += 2;
      if (code >= 0xdc00 || at == bytes.size() || (unit(at) & 0xfc00) != 0xdc00) {
        return std::nullopt;
      }
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    AppendUtf8(code, text);
  }
  if (!IsText(text)) return std::nullopt;
  return text;
}

std::optional<std::string> ToUtf8(std::string_view bytes) {
  if (absl::ConsumePrefix(&bytes, "\xff\xfe")) return FromUtf16(bytes, /*big_endian=*/false);
  if (absl::ConsumePrefix(&bytes, "\xfe\xff")) return FromUtf16(bytes, /*big_endian=*/true);
  // Without a mark, UTF-16 shows in its first character, which is ASCII.
  if (bytes.size() >= 2 && (bytes[0] == '\0' || bytes[1] == '\0')) {
    return FromUtf16(bytes, /*big_endian=*/bytes[0] == '\0');
  }
  absl::ConsumePrefix(&bytes, "\xef\xbb\xbf");
  if (!IsText(bytes)) return std::nullopt;
  return std::string(bytes);
}

}  // namespace

std::optional<std::string> DecodeText(std::string_view bytes) {
  std::optional<std::string> text = ToUtf8(bytes);
  // Protobuf ends a comment only at a line feed, so one would swallow a file of bare returns.
  if (text) absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &*text);
  return text;
}

}  // namespace apcc
