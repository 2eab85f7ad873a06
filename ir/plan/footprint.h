// The elements of a buffer that an instruction touches through one view, in no particular order.
#ifndef APCC_IR_PLAN_FOOTPRINT_H_
#define APCC_IR_PLAN_FOOTPRINT_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "ir/plan/rank_program.h"

namespace apcc::plan {

// Never empty. Counted in elements, from the start of the buffer.
class Footprint {
 public:
  // Dimensions of stride 0 add nothing, whatever their size. No other may have size 0.
  Footprint(int64_t offset, absl::Span<const int64_t> shape, absl::Span<const int64_t> strides);
  static Footprint Range(int64_t begin, int64_t end) { return {begin, {end - begin}, {1}}; }

  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }
  // Whether each stride steps over all of the smaller ones, so that no element is met twice.
  bool IsNested() const;
  // Exact if nested, else an upper bound.
  int64_t count() const;
  bool IsRange() const { return dims_.empty() || (dims_.size() == 1 && dims_[0].stride == 1); }

  // The footprint must be nested.
  bool Contains(int64_t element) const;
  // False only if the two share no element. Tells apart the column blocks of a matrix.
  bool MayOverlap(const Footprint& other) const;
  // The two as one, if `next` is the column block that follows this one. The result is nested.
  std::optional<Footprint> JoinedWith(const Footprint& next) const;
  // The range of all rows that a column block lies in. A range gives itself.
  std::pair<int64_t, int64_t> WholeRows() const;

  bool operator==(const Footprint&) const = default;

 private:
  struct Dim {
    int64_t stride = 1;
    int64_t size = 1;
    bool operator==(const Dim&) const = default;
  };

  // How far the footprint reaches from begin(), apart from whole multiples of `period`.
  int64_t ReachWithin(int64_t period) const;

  int64_t begin_;
  int64_t end_;
  // By ascending stride, with neighbours merged where they can be.
  absl::InlinedVector<Dim, 2> dims_;
};

// Nothing if the instruction does not touch the view. That is not the same as an empty shape: a
// reduction of no values is still written.
std::optional<Footprint> InputFootprint(const Instruction& instruction, size_t input);
std::optional<Footprint> OutputFootprint(const Instruction& instruction, size_t output);

// Row-major, with no gaps.
bool IsDense(const View& view);
// Whether the view stays on one element along its last `row_rank` dimensions.
bool IsFixedAlongRow(const View& view, int row_rank);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_FOOTPRINT_H_
