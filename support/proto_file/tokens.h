// The tokens that text protos and JSON share, as people write them.
#ifndef APCC_SUPPORT_PROTO_FILE_TOKENS_H_
#define APCC_SUPPORT_PROTO_FILE_TOKENS_H_

#include <cstddef>
#include <optional>
#include <string_view>

namespace apcc {

// Of brackets in text, and of messages in binary.
inline constexpr int kMaxNesting = 100;

// The word, number, string, comment, run of spaces or single character with which `text`, which is
// not empty, begins. Comments begin with # or //, or lie between /* and */.
std::string_view FirstToken(std::string_view text);
// Whether it is spaces or a comment.
bool IsBlank(std::string_view token);
// `text` from its first token that is not blank.
std::string_view SkipBlanks(std::string_view text);
std::string_view Unquoted(std::string_view token);

// 1 for an opening bracket, -1 for a closing one, and else 0.
int DepthChange(std::string_view token);
// The offset of the first bracket that is nested deeper than kMaxNesting.
std::optional<size_t> FindDeepNesting(std::string_view text);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_TOKENS_H_
