// Matching a user's patterns against a model's names, and wording messages about them.
//
//   if (!MatchesGlob("*.c_fc.weight", name)) ...
//   absl::StrCat("nothing matches ", Quoted(pattern), DidYouMean(pattern, names));
#ifndef APCC_SUPPORT_NAMES_NAMES_H_
#define APCC_SUPPORT_NAMES_NAMES_H_

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"

namespace apcc {

// Whether `pattern` matches the whole of `name`. `*` matches any characters, dots included, and no
// other character is special.
bool MatchesGlob(std::string_view pattern, std::string_view name);

// For `max_edits`: no limit, and as many as make a slip of the fingers.
inline constexpr int kAnyEdits = std::numeric_limits<int>::max();
inline constexpr int kTypoEdits = 2;

// Up to three names that `pattern`, a name or a glob, most nearly matches. Nearest first.
// Names that are more than `max_edits` characters off are left out.
std::vector<std::string> NearestNames(std::string_view pattern, absl::Span<const std::string> names,
                                      int max_edits = kAnyEdits);

// "; did you mean 'a', 'b' or 'c'?", to end a message with. Empty if no name is near.
std::string DidYouMean(std::string_view pattern, absl::Span<const std::string> names,
                       int max_edits = kAnyEdits);

// `text` with control characters and invalid UTF-8 written as \xNN, so that a name from a file
// cannot steer a terminal.
std::string Printable(std::string_view text);
// Printable, in single quotes.
std::string Quoted(std::string_view name);

}  // namespace apcc

#endif  // APCC_SUPPORT_NAMES_NAMES_H_
