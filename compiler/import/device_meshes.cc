#include "compiler/import/device_meshes.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/mesh_limits.h"
#include "ir/layout/sharding.h"
#include "support/errors.h"

namespace apcc {
namespace {

// Takes a mesh's positions as one long axis, and finds the parts of it whose row-major coordinates
// are `indices`, which run from 0 to below `count`.
std::optional<Axes> PartsThatGive(const std::vector<int64_t>& indices, int64_t count) {
  const int64_t length = std::ssize(indices);
  Axes parts;
  for (int64_t weight = 1; weight < count; weight *= parts.front().size) {
    const int64_t stride = std::ranges::find(indices, weight) - indices.begin();
    int64_t size = 1;
    while (size * stride < length && indices[size * stride] == size * weight) ++size;
    if (stride == 0 || size == 1 || length % (size * stride) != 0) return std::nullopt;
    const AxisRef part{0, size, stride};
    if (AnyOverlap({part}, parts)) return std::nullopt;
    parts.insert(parts.begin(), part);
  }
  for (int64_t position = 0; position < length; ++position) {
    if (IndexAlong({position}, parts) != indices[position]) return std::nullopt;
  }
  return parts;
}

// For each piece.
std::optional<std::vector<Axes>> FlatParts(const DeviceSharding& sharding, const Mesh& mesh) {
  const int64_t shards = std::ssize(sharding.groups);
  if (shards * std::ssize(sharding.groups.front()) != mesh.size() ||
      !mesh.Contains(sharding.groups.front().front())) {
    return std::nullopt;
  }
  std::vector<int64_t> shard_at(mesh.size());
  for (int64_t shard = 0; shard < shards; ++shard) {
    for (const int64_t device : sharding.groups[shard]) {
      const std::optional<int64_t> position = mesh.PositionOf(device);
      if (!position) return std::nullopt;
      shard_at[*position] = shard;
    }
  }
  std::vector<Axes> all;
  Axes used;
  int64_t inner = shards;
  for (const DeviceSharding::Piece& piece : sharding.pieces) {
    Axes& parts = all.emplace_back();
    if (piece.shards == 1) continue;
    inner /= piece.shards;
    std::vector<int64_t> indices = shard_at;
    for (int64_t& index : indices) index = index / inner % piece.shards;
    const std::optional<Axes> found = PartsThatGive(indices, piece.shards);
    if (!found || AnyOverlap(*found, used)) return std::nullopt;
    parts = *found;
    used.insert(used.end(), parts.begin(), parts.end());
  }
  return all;
}

// Cuts parts of the one long axis where the mesh's own axes meet.
std::optional<Axes> OnAxes(const Axes& parts, const Mesh& mesh) {
  Axes axes;
  for (const AxisRef& part : parts) {
    const int64_t top = part.stride * part.size;
    int64_t high = mesh.size();
    for (int axis = 0; axis < std::ssize(mesh.axes()); ++axis) {
      const int64_t low = high / mesh.axes()[axis].size;
      const int64_t from = std::max(part.stride, low);
      const int64_t to = std::min(top, high);
      if (from < to) {
        if (from % low != 0 || from % part.stride != 0 || to % from != 0 || top % to != 0 ||
            high % to != 0) {
          return std::nullopt;
        }
        axes.push_back({axis, to / from, from / low});
      }
      high = low;
    }
  }
  return axes;
}

Mesh FlatMesh(std::vector<int64_t> ranks) {
  const int64_t size = std::ssize(ranks);
  return Mesh::Create("", {{"all", size}}, std::move(ranks)).value();
}

std::vector<int64_t> DevicesOf(const DeviceSharding& sharding) {
  std::vector<int64_t> listed;
  for (const auto& group : sharding.groups) listed.insert(listed.end(), group.begin(), group.end());
  return listed;
}

// In ascending order if that will do. The order of the shards always does.
Mesh FlatMeshFor(const DeviceSharding& sharding) {
  std::vector<int64_t> listed = DevicesOf(sharding);
  std::vector<int64_t> sorted = listed;
  std::ranges::sort(sorted);
  Mesh mesh = FlatMesh(std::move(sorted));
  return FlatParts(sharding, mesh) ? mesh : FlatMesh(std::move(listed));
}

// An axis ends at each cut that nests with all the others.
std::vector<Mesh::Axis> AxesBetween(const std::set<int64_t>& cuts, int64_t size) {
  std::vector<Mesh::Axis> axes;
  for (auto cut = cuts.rbegin(); cut != cuts.rend(); ++cut) {
    auto nests = [&](int64_t other) { return other % *cut == 0 || *cut % other == 0; };
    if (*cut == size || !std::ranges::all_of(cuts, nests)) continue;
    axes.push_back({absl::StrCat("axis", axes.size()), size / *cut});
    size = *cut;
  }
  if (size > 1) axes.push_back({absl::StrCat("axis", axes.size()), size});
  return axes;
}

absl::Status CheckLimits(int64_t meshes, int64_t places) {
  if (meshes > kMaxMeshes) {
    return Invalid("its annotations need more meshes than the limit of ", kMaxMeshes,
                   "; list fewer sets of devices");
  }
  if (places <= kMaxMeshPlaces) return absl::OkStatus();
  return Invalid("its annotations need meshes whose sizes add up to more than the limit of ",
                 kMaxMeshPlaces, " ranks");
}

}  // namespace

std::optional<std::string> SpecOnMesh(const DeviceSharding& sharding, const Mesh& mesh) {
  const std::optional<std::vector<Axes>> parts = FlatParts(sharding, mesh);
  if (!parts) return std::nullopt;
  std::vector<std::string> entries(sharding.rank);
  std::vector<bool> is_split(sharding.rank);
  for (size_t i = 0; i < parts->size(); ++i) {
    const DeviceSharding::Piece& piece = sharding.pieces[i];
    const std::optional<Axes> axes = OnAxes((*parts)[i], mesh);
    if (!axes) return std::nullopt;
    if (!axes->empty()) is_split[piece.dim] = true;
    std::string& entry = entries[piece.dim];
    if (!piece.size) {
      entry = FormatAxes(mesh, *axes);
      continue;
    }
    // With the size, completion cannot choose another factor.
    absl::StrAppend(&entry, entry.empty() ? "" : "*", *piece.size);
    if (!axes->empty()) absl::StrAppend(&entry, "{", FormatAxes(mesh, *axes), "}");
  }
  for (int dim = 0; dim < sharding.rank; ++dim) {
    if (!is_split[dim]) entries[dim] = "_";
  }
  return absl::StrJoin(entries, ",");
}

absl::StatusOr<std::vector<Mesh>> InferMeshes(absl::Span<const DeviceSharding* const> shardings) {
  // The finest come first, since they say the most about the order of their devices.
  std::vector<const DeviceSharding*> sorted(shardings.begin(), shardings.end());
  std::ranges::stable_sort(sorted, std::greater(), [](auto* each) { return each->groups.size(); });
  std::vector<Mesh> meshes;
  // Meshes of one size get the same axes, so that a layout passes from one to the next.
  std::map<int64_t, std::set<int64_t>> cuts;
  std::set<int64_t> ranks;
  // Only a mesh of the same devices can suit a sharding.
  std::map<std::vector<int64_t>, std::vector<Mesh>> by_devices;
  int64_t places = 0;
  for (const DeviceSharding* sharding : sorted) {
    std::vector<int64_t> devices = DevicesOf(*sharding);
    std::ranges::sort(devices);
    const int64_t size = std::ssize(devices);
    std::vector<Mesh>& candidates = by_devices[std::move(devices)];
    std::optional<std::vector<Axes>> parts;
    for (size_t tried = 0; !parts; ++tried) {
      if (tried == candidates.size()) {
        places += size;
        ABSL_RETURN_IF_ERROR(CheckLimits(std::ssize(meshes) + 1, places));
        meshes.push_back(candidates.emplace_back(FlatMeshFor(*sharding)));
        ranks.insert(meshes.back().ranks().begin(), meshes.back().ranks().end());
      }
      parts = FlatParts(*sharding, candidates[tried]);
    }
    for (const Axes& of_piece : *parts) {
      for (const AxisRef& part : of_piece) {
        cuts[size].insert({part.stride, part.stride * part.size});
      }
    }
  }
  if (!ranks.empty() && *ranks.rbegin() >= std::ssize(ranks)) {
    std::vector<int64_t> all(*ranks.rbegin() + 1);
    std::iota(all.begin(), all.end(), 0);
    meshes.push_back(FlatMesh(std::move(all)));
  }
  std::ranges::stable_sort(meshes, {},
                           [](const Mesh& mesh) { return std::ranges::min(mesh.ranks()); });
  for (size_t i = 0; i < meshes.size(); ++i) {
    const int64_t size = meshes[i].size();
    meshes[i] =
        Mesh::Create(absl::StrCat("mesh", i), AxesBetween(cuts[size], size), meshes[i].ranks())
            .value();
  }
  return meshes;
}

}  // namespace apcc
