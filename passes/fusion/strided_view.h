// Strided views of a rank's shard, stated for all ranks at once.
//
// Where shards are even, a local size is a number. An uneven factor is a symbol, so a size is a
// number times some symbols, and sizes multiply and divide as monomials do.
#ifndef APCC_PASSES_FUSION_STRIDED_VIEW_H_
#define APCC_PASSES_FUSION_STRIDED_VIEW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "ir/layout/sharding.h"

namespace apcc {

struct LocalSize {
  int64_t scale = 1;
  // Sorted. Each stands for the length of the rank's chunk.
  std::vector<Factor> uneven;

  static LocalSize Of(const DimLayout& dim);
  static LocalSize Of(absl::Span<const DimLayout> dims);

  bool IsOne() const { return scale == 1 && uneven.empty(); }
  LocalSize operator*(const LocalSize& other) const;
  std::optional<LocalSize> DividedBy(const LocalSize& other) const;
  bool operator==(const LocalSize&) const = default;
};

// The sizes of nested loops, outermost first.
using Loops = absl::InlinedVector<LocalSize, 4>;

// The fewest loops that step through both. None if their boundaries do not nest, as 2*3 and 3*2.
std::optional<Loops> CommonLoops(const Loops& a, const Loops& b);

// Lists a tensor's local elements in row-major order. It has no shape of its own, so a reshape
// leaves it unchanged.
struct StridedView {
  struct Piece {
    LocalSize size;
    LocalSize stride;
    bool operator==(const Piece&) const = default;
  };
  using Pieces = absl::InlinedVector<Piece, 2>;

  // Summed.
  std::vector<LocalSize> offset;
  // Outermost first. None has size 1, and no two could be one.
  Pieces pieces;

  static StridedView Dense(const LocalSize& count);

  // Adds an inner loop.
  void Append(const Piece& piece);
  Loops loops() const;
  bool IsDense() const;
  // The pieces within each of `sizes`, whose product must be the view's.
  std::optional<std::vector<Pieces>> Cut(absl::Span<const LocalSize> sizes) const;
  // The stride of each of `loops`, if one is enough for each.
  std::optional<Loops> StridesFor(absl::Span<const LocalSize> loops) const;

  bool operator==(const StridedView&) const = default;
};

}  // namespace apcc

#endif  // APCC_PASSES_FUSION_STRIDED_VIEW_H_
