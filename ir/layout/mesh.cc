#include "ir/layout/mesh.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "support/errors.h"

namespace apcc {

struct Mesh::Data {
  std::string name;
  std::vector<Axis> axes;
  std::vector<int64_t> ranks;
  std::optional<std::vector<int64_t>> strides;
  // Left empty when the ranks are consecutive.
  absl::flat_hash_map<int64_t, int64_t> positions;
};

namespace {

template <typename... Parts>
absl::Status InvalidMesh(std::string_view mesh, const Parts&... parts) {
  return Invalid("mesh '", mesh, "': ", parts...);
}

bool IsAxisName(std::string_view name) {
  return !name.empty() && absl::ascii_isalpha(name.front()) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::StatusOr<int64_t> CheckedSize(std::string_view mesh, const std::vector<Mesh::Axis>& axes) {
  constexpr size_t kMaxAxes = 64;
  if (axes.size() > kMaxAxes) {
    return InvalidMesh(mesh, "it has more than the limit of ", kMaxAxes, " axes");
  }
  int64_t size = 1;
  absl::flat_hash_set<std::string_view> names;
  for (const Mesh::Axis& axis : axes) {
    if (!IsAxisName(axis.name)) {
      return InvalidMesh(
          mesh, "'", axis.name,
          "' cannot name an axis; start with a letter, then use letters, digits or '_'");
    }
    if (!names.insert(axis.name).second) return InvalidMesh(mesh, "two axes are named ", axis.name);
    if (axis.size < 1) {
      return InvalidMesh(mesh, "axis ", axis.name, " has size ", axis.size,
                         "; it must be at least 1");
    }
    if (axis.size > Mesh::kMaxRanks / size) {
      return InvalidMesh(mesh, "it has more than the limit of ", Mesh::kMaxRanks, " ranks");
    }
    size *= axis.size;
  }
  return size;
}

std::vector<int64_t> StridedRanks(const std::vector<Mesh::Axis>& axes, int64_t first,
                                  const std::vector<int64_t>& strides) {
  std::vector<int64_t> ranks = {first};
  for (size_t a = axes.size(); a-- > 0;) {
    const size_t inner = ranks.size();
    for (int64_t i = 1; i < axes[a].size; ++i) {
      for (size_t j = 0; j < inner; ++j) ranks.push_back(ranks[j] + i * strides[a]);
    }
  }
  return ranks;
}

std::optional<std::vector<int64_t>> FindStrides(const std::vector<Mesh::Axis>& axes,
                                                const std::vector<int64_t>& ranks) {
  std::vector<int64_t> strides(axes.size());
  int64_t step = 1;
  for (size_t a = axes.size(); a-- > 0; step *= axes[a].size) {
    strides[a] = axes[a].size > 1 ? ranks[step] - ranks[0] : step;
  }
  if (StridedRanks(axes, ranks[0], strides) != ranks) return std::nullopt;
  return strides;
}

}  // namespace

bool AxisRef::Overlaps(const AxisRef& other) const {
  return axis == other.axis && stride % (other.stride * other.size) != 0 &&
         other.stride % (stride * size) != 0;
}

int64_t GroupSize(absl::Span<const AxisRef> axes) {
  int64_t size = 1;
  for (const AxisRef& ref : axes) size *= ref.size;
  return size;
}

bool AnyOverlap(absl::Span<const AxisRef> a, absl::Span<const AxisRef> b) {
  for (const AxisRef& x : a) {
    for (const AxisRef& y : b) {
      if (x.Overlaps(y)) return true;
    }
  }
  return false;
}

int64_t IndexAlong(const Coordinates& at, absl::Span<const AxisRef> axes) {
  int64_t index = 0;
  for (const AxisRef& ref : axes) index = index * ref.size + CoordinateOn(at, ref);
  return index;
}

Coordinates MovedAlong(Coordinates at, absl::Span<const AxisRef> axes, int64_t index) {
  for (size_t i = axes.size(); i-- > 0; index /= axes[i].size) {
    at[axes[i].axis] += (index % axes[i].size - CoordinateOn(at, axes[i])) * axes[i].stride;
  }
  return at;
}

Mesh::Mesh() {
  static const Mesh* const kOneRank = new Mesh(*Create("mesh", {}));
  data_ = kOneRank->data_;
}

absl::StatusOr<Mesh> Mesh::Create(std::string name, std::vector<Axis> axes,
                                  std::vector<int64_t> ranks) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(name, axes));
  if (ranks.empty()) {
    ranks.resize(size);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  if (std::ssize(ranks) != size) {
    return InvalidMesh(name, "its axes make ", size, " places, but it lists ", ranks.size(),
                       " ranks");
  }
  auto data = std::make_shared<Data>();
  bool consecutive = true;
  for (int64_t i = 0; i < size; ++i) {
    if (ranks[i] < 0 || ranks[i] >= kMaxRanks) {
      return InvalidMesh(name, "rank ", ranks[i], " is not between 0 and ", kMaxRanks - 1);
    }
    consecutive = consecutive && ranks[i] == ranks[0] + i;
  }
  for (int64_t i = 0; i < size && !consecutive; ++i) {
    if (!data->positions.emplace(ranks[i], i).second) {
      return InvalidMesh(name, "rank ", ranks[i], " appears twice");
    }
  }
  data->strides = FindStrides(axes, ranks);
  data->name = std::move(name);
  data->axes = std::move(axes);
  data->ranks = std::move(ranks);
  return Mesh(std::move(data));
}

absl::StatusOr<Mesh> Mesh::CreateStrided(std::string name, std::vector<Axis> axes,
                                         int64_t first_rank, std::vector<int64_t> strides) {
  ABSL_ASSIGN_OR_RETURN(int64_t step, CheckedSize(name, axes));
  if (strides.empty()) {
    for (const Axis& axis : axes) strides.push_back(step /= axis.size);
  }
  if (strides.size() != axes.size()) {
    return InvalidMesh(name, "it has ", axes.size(), " axes but ", strides.size(), " strides");
  }
  auto too_far = [](int64_t value) { return value < -kMaxRanks || value > kMaxRanks; };
  if (too_far(first_rank) || std::ranges::any_of(strides, too_far)) {
    return InvalidMesh(name, "its ranks are not between 0 and ", kMaxRanks - 1);
  }
  std::vector<int64_t> ranks = StridedRanks(axes, first_rank, strides);
  return Create(std::move(name), std::move(axes), std::move(ranks));
}

const std::string& Mesh::name() const { return data_->name; }
const std::vector<Mesh::Axis>& Mesh::axes() const { return data_->axes; }
int64_t Mesh::size() const { return std::ssize(data_->ranks); }
const std::vector<int64_t>& Mesh::ranks() const { return data_->ranks; }
const std::optional<std::vector<int64_t>>& Mesh::strides() const { return data_->strides; }

std::optional<int> Mesh::FindAxis(std::string_view name) const {
  const auto found = std::ranges::find(axes(), name, &Axis::name);
  if (found == axes().end()) return std::nullopt;
  return static_cast<int>(found - axes().begin());
}

Axes Mesh::OtherAxes(absl::Span<const AxisRef> used) const {
  Axes sorted(used.begin(), used.end());
  std::ranges::sort(sorted, std::greater(), &AxisRef::stride);
  Axes others;
  for (int axis = 0; axis < std::ssize(axes()); ++axis) {
    int64_t top = axes()[axis].size;
    for (const AxisRef& ref : sorted) {
      if (ref.axis != axis) continue;
      const int64_t end = ref.stride * ref.size;
      if (top > end) others.push_back({axis, top / end, end});
      top = ref.stride;
    }
    if (top > 1) others.push_back({axis, top, 1});
  }
  return others;
}

std::optional<int64_t> Mesh::PositionOf(int64_t rank) const {
  if (data_->positions.empty()) {
    if (rank < ranks().front() || rank > ranks().back()) return std::nullopt;
    return rank - ranks().front();
  }
  const auto found = data_->positions.find(rank);
  if (found == data_->positions.end()) return std::nullopt;
  return found->second;
}

Coordinates Mesh::CoordinatesAt(int64_t position) const {
  Coordinates at(axes().size());
  for (size_t a = at.size(); a-- > 0; position /= axes()[a].size) at[a] = position % axes()[a].size;
  return at;
}

Coordinates Mesh::CoordinatesOf(int64_t rank) const {
  const int64_t position = PositionOf(rank).value_or(-1);
  CHECK_GE(position, 0) << "rank " << rank << " is not in mesh " << name();
  return CoordinatesAt(position);
}

int64_t Mesh::RankAt(const Coordinates& at) const {
  int64_t position = 0;
  for (size_t a = 0; a < at.size(); ++a) position = position * axes()[a].size + at[a];
  return ranks()[position];
}

std::vector<int64_t> Mesh::Group(int64_t rank, absl::Span<const AxisRef> axes) const {
  const Coordinates at = CoordinatesOf(rank);
  // Positions, until the end.
  std::vector<int64_t> group = {PositionOf(RankAt(MovedAlong(at, axes, 0))).value_or(0)};
  group.reserve(GroupSize(axes));
  for (size_t a = axes.size(); a-- > 0;) {
    int64_t step = axes[a].stride;
    for (size_t later = axes[a].axis + 1; later < at.size(); ++later)
      step *= data_->axes[later].size;
    const size_t inner = group.size();
    for (int64_t i = 1; i < axes[a].size; ++i) {
      for (size_t j = 0; j < inner; ++j) group.push_back(group[j] + i * step);
    }
  }
  for (int64_t& member : group) member = ranks()[member];
  return group;
}

bool Mesh::operator==(const Mesh& other) const {
  return data_ == other.data_ ||
         (name() == other.name() && axes() == other.axes() && ranks() == other.ranks());
}

}  // namespace apcc
