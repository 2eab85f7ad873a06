#include "ir/layout/letters.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "support/errors.h"

namespace apcc {

absl::StatusOr<std::vector<std::string_view>> SplitLetters(std::string_view equation) {
  const size_t arrow = equation.find("->");
  if (arrow == std::string_view::npos) {
    return Invalid("the equation has no '->'; write it as in 'bd,d->bd'");
  }
  std::vector<std::string_view> terms = absl::StrSplit(equation.substr(0, arrow), ',');
  terms.push_back(equation.substr(arrow + 2));
  for (const std::string_view term : terms) {
    if (std::ranges::any_of(term, [&](char c) {
          return !absl::ascii_isalpha(c) || std::ranges::count(term, c) > 1;
        })) {
      return Invalid("each term of the equation must be letters, and none of them twice");
    }
  }
  return terms;
}

absl::StatusOr<LetterSizes> BindLetters(absl::Span<const std::string_view> terms,
                                        absl::Span<const Shape> shapes) {
  if (terms.size() != shapes.size()) {
    return Invalid("the equation describes ", terms.size(), " tensors, not ", shapes.size());
  }
  LetterSizes sizes;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (terms[i].size() != shapes[i].size()) {
      return Invalid("the term '", terms[i], "' stands for a tensor of ", shapes[i].size(),
                     " dimensions");
    }
    for (size_t d = 0; d < terms[i].size(); ++d) {
      const int64_t known = sizes.try_emplace(terms[i][d], shapes[i][d]).first->second;
      if (known == shapes[i][d]) continue;
      return Invalid("the letter '", terms[i].substr(d, 1), "' is both ", known, " and ",
                     shapes[i][d]);
    }
  }
  return sizes;
}

absl::StatusOr<LetterSizes> BindLetters(std::string_view equation, absl::Span<const Shape> shapes) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string_view> terms, SplitLetters(equation));
  return BindLetters(terms, shapes);
}

double PointsOf(const LetterSizes& sizes) {
  double points = 1;
  for (const auto& [letter, size] : sizes) points *= static_cast<double>(size);
  return points;
}

}  // namespace apcc
