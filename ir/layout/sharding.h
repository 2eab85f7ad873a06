// How a tensor lies on a mesh.
//
// A dimension is a row-major product of factors, and each factor is cut by mesh axes into chunks
// of ceil(n / k), nested axis by axis. The columns of a fused QKV weight split by heads are
// 3*6{tp}*8, and 12 rows of 14 tokens, flattened and split by rows, are 12{dp}*14. Shards may be
// uneven or empty, and the rank at the mesh's origin always has the largest.
#ifndef APCC_IR_LAYOUT_SHARDING_H_
#define APCC_IR_LAYOUT_SHARDING_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/layout/mesh.h"

namespace apcc {

// The indices [start, start + length).
struct Run {
  int64_t start = 0;
  int64_t length = 0;
  bool operator==(const Run&) const = default;
};

struct Factor {
  int64_t size = 1;
  Axes axes;

  bool IsEven() const { return size % GroupSize(axes) == 0; }
  // The items that the rank at `at` holds.
  Run Chunk(const Coordinates& at) const;
  int64_t LargestChunk() const;

  bool operator==(const Factor&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Factor& factor) {
    return H::combine(std::move(state), factor.size, factor.axes);
  }
};

// One dimension of a sharding. Factors that can be merged are, so that equal layouts compare equal.
class DimLayout {
 public:
  using Factors = absl::InlinedVector<Factor, 1>;

  // Whole on every rank.
  explicit DimLayout(int64_t size = 1) : factors_{{size, {}}} {}
  explicit DimLayout(absl::Span<const Factor> factors);
  // The product of `parts`, outermost first.
  static DimLayout Join(absl::Span<const DimLayout> parts);

  // At least one.
  const Factors& factors() const { return factors_; }
  int64_t size() const;
  Axes axes() const;
  bool IsWhole() const { return factors_.size() == 1 && factors_[0].axes.empty(); }

  // Cuts the dimension into parts of the given sizes, outermost first. If the layout cannot be
  // stated that way, the parts are a similar layout, and their Join differs from this one.
  std::vector<DimLayout> Split(absl::Span<const int64_t> sizes) const;
  // What a rank holds once it has the shards of its peers along `axes`, if that is a layout.
  std::optional<DimLayout> Without(absl::Span<const AxisRef> axes) const;

  int64_t LocalSize(const Coordinates& at) const;
  // The global indices that the rank holds, ascending. It stores them in this order.
  std::vector<Run> Runs(const Coordinates& at) const;

  bool operator==(const DimLayout&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const DimLayout& dim) {
    return H::combine(std::move(state), dim.factors_);
  }

 private:
  Factors factors_;
};

struct Sharding {
  Mesh mesh;
  std::vector<DimLayout> dims;
  // The tensor is the `reduction` over these axes of what the ranks hold. Sorted.
  Axes partial;
  // SUM when there are no partial axes.
  proto::Reduction reduction = proto::SUM;

  static Sharding Replicated(Mesh mesh, absl::Span<const int64_t> shape);

  Shape shape() const;
  // The axes that split dimensions, in order of appearance. Shards are numbered row-major by them.
  Axes SplitAxes() const;
  // The axes along which ranks hold equal data.
  Axes ReplicatedAxes() const;
  Shape LocalShape(const Coordinates& at) const;
  int64_t LargestShardElements() const;

  Sharding WithPartial(Axes axes, proto::Reduction how) const;
  Sharding Reduced() const { return WithPartial({}, proto::SUM); }
  // As DimLayout::Without, for every dimension.
  std::optional<Sharding> Without(absl::Span<const AxisRef> axes) const;

  // Fails unless every axis is part of the mesh, and no two overlap.
  absl::Status Validate() const;

  bool operator==(const Sharding&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Sharding& s) {
    return H::combine(std::move(state), s.mesh, s.dims, s.partial, s.reduction);
  }
};

// Fails unless every axis is a part of `mesh` that is larger than 1, and no two overlap.
absl::Status ValidateAxes(const Mesh& mesh, absl::Span<const AxisRef> axes);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_SHARDING_H_
