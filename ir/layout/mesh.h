// A mesh: any array of ranks, with named axes.
//
//   Mesh mesh = *Mesh::Create("mesh", {{"dp", 2}, {"tp", 3}});
//   mesh.Group(/*rank=*/4, {mesh.WholeAxis(1)});  // {3, 4, 5}
#ifndef APCC_IR_LAYOUT_MESH_H_
#define APCC_IR_LAYOUT_MESH_H_

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace apcc {

// A mesh axis or a part of one. An axis of size a*b acts as two: {size a, stride b} outside
// {size b, stride 1}.
struct AxisRef {
  int axis = 0;
  int64_t size = 1;
  int64_t stride = 1;

  // Whether the two cannot vary independently, so that one tensor cannot use both.
  bool Overlaps(const AxisRef& other) const;

  auto operator<=>(const AxisRef&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const AxisRef& ref) {
    return H::combine(std::move(state), ref.axis, ref.size, ref.stride);
  }
};
using Axes = absl::InlinedVector<AxisRef, 2>;

// The number of ranks that differ only along `axes`.
int64_t GroupSize(absl::Span<const AxisRef> axes);
bool AnyOverlap(absl::Span<const AxisRef> a, absl::Span<const AxisRef> b);

// A rank's index along each axis of a mesh.
using Coordinates = absl::InlinedVector<int64_t, 4>;

inline int64_t CoordinateOn(const Coordinates& at, const AxisRef& ref) {
  return at[ref.axis] / ref.stride % ref.size;
}
// The row-major index of `at` along `axes`: its place in its group.
int64_t IndexAlong(const Coordinates& at, absl::Span<const AxisRef> axes);
// `at`, moved to the place `index` of its group.
Coordinates MovedAlong(Coordinates at, absl::Span<const AxisRef> axes, int64_t index);

// Immutable and cheap to copy.
class Mesh {
 public:
  struct Axis {
    std::string name;
    int64_t size = 1;
    bool operator==(const Axis&) const = default;
  };

  static constexpr int64_t kMaxRanks = int64_t{1} << 20;

  // Rank 0 alone, with no axes.
  Mesh();
  // `ranks` is row-major, and defaults to 0, 1, 2...
  static absl::StatusOr<Mesh> Create(std::string name, std::vector<Axis> axes,
                                     std::vector<int64_t> ranks = {});
  // Empty `strides` make the ranks consecutive.
  static absl::StatusOr<Mesh> CreateStrided(std::string name, std::vector<Axis> axes,
                                            int64_t first_rank, std::vector<int64_t> strides);

  const std::string& name() const;
  const std::vector<Axis>& axes() const;
  int64_t size() const;
  // Row-major.
  const std::vector<int64_t>& ranks() const;
  // How the rank grows along each axis, if it does so evenly.
  const std::optional<std::vector<int64_t>>& strides() const;

  std::optional<int> FindAxis(std::string_view name) const;
  AxisRef WholeAxis(int axis) const { return {axis, axes()[axis].size, 1}; }
  // The parts of all axes that `used` leaves out, in the mesh's order.
  Axes OtherAxes(absl::Span<const AxisRef> used) const;

  // The index of `rank` in ranks().
  std::optional<int64_t> PositionOf(int64_t rank) const;
  bool Contains(int64_t rank) const { return PositionOf(rank).has_value(); }
  Coordinates CoordinatesAt(int64_t position) const;
  // `rank` must be in the mesh.
  Coordinates CoordinatesOf(int64_t rank) const;
  int64_t RankAt(const Coordinates& at) const;
  // The ranks that differ from `rank` only along `axes`, in row-major order of `axes`.
  std::vector<int64_t> Group(int64_t rank, absl::Span<const AxisRef> axes) const;

  bool operator==(const Mesh& other) const;
  template <typename H>
  friend H AbslHashValue(H state, const Mesh& mesh) {
    return H::combine(std::move(state), mesh.name(), mesh.size());
  }

 private:
  struct Data;
  explicit Mesh(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_MESH_H_
