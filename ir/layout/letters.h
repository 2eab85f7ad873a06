// The equation of a custom op, as in "bsd,d->bsd": a letter for each dimension of each tensor.
#ifndef APCC_IR_LAYOUT_LETTERS_H_
#define APCC_IR_LAYOUT_LETTERS_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/element_type.h"

namespace apcc {

using LetterSizes = std::map<char, int64_t>;

// The letters of each input, then those of the result. They point into `equation`.
absl::StatusOr<std::vector<std::string_view>> SplitLetters(std::string_view equation);

// Fails unless each term has its shape's rank, and each letter one size.
absl::StatusOr<LetterSizes> BindLetters(absl::Span<const std::string_view> terms,
                                        absl::Span<const Shape> shapes);
// The same, for the inputs' shapes and then the result's.
absl::StatusOr<LetterSizes> BindLetters(std::string_view equation, absl::Span<const Shape> shapes);

// The product of the sizes.
double PointsOf(const LetterSizes& sizes);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_LETTERS_H_
