#include "support/proto_file/tokens.h"

#include "absl/strings/ascii.h"

namespace apcc {
namespace {

// Text that is pasted from a web page has these.
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

bool IsQuote(char c) { return c == '"' || c == '\''; }
bool IsInWord(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '+' || c == '-';
}

}  // namespace

std::string_view FirstToken(std::string_view text) {
  const char first = text.front();
  size_t end = 1;
  if (IsInWord(first)) {
    while (end < text.size() && IsInWord(text[end])) ++end;
  } else if (absl::ascii_isspace(first)) {
    while (end < text.size() && absl::ascii_isspace(text[end])) ++end;
  } else if (IsQuote(first)) {
    while (end < text.size() && text[end] != first && text[end] != '\n') {
      end += text[end] == '\\' ? 2 : 1;
    }
    ++end;
  } else if (first == '#' || text.starts_with("//")) {
    end = text.find('\n');
  } else if (text.starts_with("/*")) {
    end = text.find("*/", 2);
    if (end != std::string_view::npos) end += 2;
  } else if (text.starts_with(kNoBreakSpace)) {
    end = kNoBreakSpace.size();
  }
  return text.substr(0, end);
}

bool IsBlank(std::string_view token) {
  if (token.front() == '/') {
    // A comment that is never closed must not swallow the rest of the file.
    return token.starts_with("//") || (token.size() >= 4 && token.ends_with("*/"));
  }
  return absl::ascii_isspace(token.front()) || token.front() == '#' || token == kNoBreakSpace;
}

std::string_view SkipBlanks(std::string_view text) {
  while (!text.empty()) {
    const std::string_view token = FirstToken(text);
    if (!IsBlank(token)) break;
    text.remove_prefix(token.size());
  }
  return text;
}

std::string_view Unquoted(std::string_view token) {
  const bool is_string =
      token.size() > 1 && IsQuote(token.front()) && token.back() == token.front();
  return is_string ? token.substr(1, token.size() - 2) : token;
}

int DepthChange(std::string_view token) {
  switch (token.front()) {
    case '{':
    case '[':
    case '<':
      return 1;
    case '}':
    case ']':
    case '>':
      return -1;
    default:
      return 0;
  }
}

std::optional<size_t> FindDeepNesting(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view token = FirstToken(text.substr(at));
    depth += DepthChange(token);
    if (depth > kMaxNesting) return at;
    at += token.size();
  }
  return std::nullopt;
}

}  // namespace apcc
