#include "support/proto_file/enum_prefixes.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "support/proto_file/tokens.h"

namespace apcc {

std::string WithEnumPrefixes(std::string_view text, const google::protobuf::FileDescriptor& file) {
  std::string result;
  std::string_view previous;
  // The word before a colon, while its value is still to come.
  std::string_view field;
  while (!text.empty()) {
    const std::string_view token = FirstToken(text);
    text.remove_prefix(token.size());
    if (IsBlank(token)) {
      result += token;
      continue;
    }
    const std::string_view word = Unquoted(token);
    const std::string_view quote = token.substr(0, word.size() < token.size() ? 1 : 0);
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
