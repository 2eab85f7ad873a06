#include "support/proto_file/enum_prefixes.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace apcc {
namespace {

bool IsQuote(char c) { return c == '"' || c == '\''; }
bool IsInName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The name, string, comment or single character with which `text` begins.
std::string_view FirstToken(std::string_view text) {
  if (text.front() == '#') return text.substr(0, text.find('\n'));
  size_t end = 1;
  if (IsQuote(text.front())) {
    while (end < text.size() && text[end] != text.front()) end += text[end] == '\\' ? 2 : 1;
    return text.substr(0, end + 1);
  }
  while (IsInName(text.front()) && end < text.size() && IsInName(text[end])) ++end;
  return text.substr(0, end);
}

}  // namespace

std::string WithEnumPrefixes(std::string_view text, const google::protobuf::FileDescriptor& file) {
  std::string result;
  std::string_view previous;
  // The word before a colon, while its value is still to come.
  std::string_view field;
  while (!text.empty()) {
    const std::string_view token = FirstToken(text);
    text.remove_prefix(token.size());
    if (token.front() == '#' || absl::ascii_isspace(token.front())) {
      result += token;
      continue;
    }
    const std::string_view quote = token.substr(0, token.size() > 1 && IsQuote(token[0]) ? 1 : 0);
    const std::string_view word = token.substr(quote.size(), token.size() - 2 * quote.size());
    const std::string full = absl::AsciiStrToUpper(absl::StrCat(field, "_", word));
    if (!field.empty() && file.FindEnumValueByName(full) != nullptr) {
      absl::StrAppend(&result, quote, full, quote);
    } else {
      result += token;
    }
    field = token == ":" ? previous : "";
    previous = word;
  }
  return result;
}

}  // namespace apcc
