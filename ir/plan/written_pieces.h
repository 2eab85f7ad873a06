// The parts of one buffer that hold written values.
#ifndef APCC_IR_PLAN_WRITTEN_PIECES_H_
#define APCC_IR_PLAN_WRITTEN_PIECES_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "ir/plan/footprint.h"

namespace apcc::plan {

class WrittenPieces {
 public:
  // `piece` must be nested.
  void Add(const Footprint& piece);
  // Forgets every piece that reaches into [begin, end). Returns whether there was one.
  bool Drop(int64_t begin, int64_t end);
  // Exact where `wanted` and the pieces are ranges. With strides, listing elements would be too
  // slow: the pieces must have enough of them, and hold the first and the last that is wanted.
  bool Cover(const Footprint& wanted) const;

 private:
  using Ranges = absl::InlinedVector<std::pair<int64_t, int64_t>, 1>;

  // The first range that ends after `element`.
  Ranges::const_iterator RangeAfter(int64_t element) const;
  bool OneRangeHolds(int64_t begin, int64_t end) const;
  bool Holds(int64_t element) const;

  // From begin to end, ascending. No two touch.
  Ranges ranges_;
  // By ascending begin.
  std::vector<Footprint> strided_;
  // The latest column blocks that adjoin. Once they fill their rows, a range replaces them.
  std::optional<Footprint> columns_;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_WRITTEN_PIECES_H_
