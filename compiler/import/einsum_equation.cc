#include "compiler/import/einsum_equation.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// In the order of an implicit result.
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kEllipsis = "...";

std::string Expanded(std::string term, std::string_view letters) {
  const size_t at = term.find(kEllipsis);
  return at == std::string::npos ? term : term.replace(at, kEllipsis.size(), letters);
}

bool IsTerm(const std::string& term) {
  return Expanded(term, "").find_first_not_of(kLetters) == std::string::npos;
}

std::string LettersUsed(std::string_view text, int times) {
  std::string letters;
  for (char letter : kLetters) {
    if (std::ranges::count(text, letter) == times) letters += letter;
  }
  return letters;
}

}  // namespace

absl::StatusOr<EinsumEquation> ParseEinsum(std::string_view text, absl::Span<const int64_t> ranks) {
  auto invalid = [&](const auto&... parts) {
    return Invalid("the equation ", Quoted(text), " ", parts...);
  };
  const std::string compact = absl::StrReplaceAll(text, {{" ", ""}});
  const size_t arrow = compact.find("->");
  EinsumEquation equation;
  equation.operands = absl::StrSplit(compact.substr(0, arrow), ',');
  equation.result = arrow == std::string::npos ? absl::StrCat(kEllipsis, LettersUsed(compact, 1))
                                               : compact.substr(arrow + 2);
  if (!std::ranges::all_of(equation.operands, IsTerm) || !IsTerm(equation.result)) {
    return invalid("must have terms of letters, each with at most one '...'");
  }
  if (equation.operands.size() != ranks.size()) {
    return invalid("is for ", equation.operands.size(), " inputs, not ", ranks.size());
  }

  // Ellipses align at their ends, as shapes that broadcast do.
  const std::string spare = LettersUsed(compact, 0);
  int64_t longest = 0;
  std::string used;
  for (size_t i = 0; i < ranks.size(); ++i) {
    std::string& term = equation.operands[i];
    const int64_t unnamed = ranks[i] - std::ssize(Expanded(term, ""));
    if (unnamed < 0 || (unnamed > 0 && !absl::StrContains(term, kEllipsis))) {
      return invalid("does not suit the ", ranks[i], " dimensions of input ", i + 1);
    }
    if (unnamed > std::ssize(spare)) return invalid("has over ", kLetters.size(), " dimensions");
    longest = std::max(longest, unnamed);
    term = Expanded(term, spare.substr(spare.size() - unnamed));
    used += term;
  }
  equation.result = Expanded(equation.result, spare.substr(spare.size() - longest));
  for (char letter : equation.result) {
    if (!absl::StrContains(used, letter) || std::ranges::count(equation.result, letter) > 1) {
      return invalid("must give its result distinct letters that its inputs have");
    }
  }
  return equation;
}

}  // namespace apcc
