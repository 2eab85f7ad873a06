#include "compiler/import/device_sharding.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "ir/layout/mesh.h"
#include "support/errors.h"
#include "support/quantity_text.h"

namespace apcc {
namespace {

using Groups = std::vector<std::vector<int64_t>>;
using Piece = DeviceSharding::Piece;

absl::StatusOr<int64_t> CountShards(const onnx::ShardingSpecProto& spec) {
  int64_t count = 1;
  for (const onnx::ShardedDimProto& dim : spec.sharded_dim()) {
    if (dim.simple_sharding().empty()) {
      return Invalid("axis ", dim.axis(), " has no simple_sharding");
    }
    for (const onnx::SimpleShardedDimProto& piece : dim.simple_sharding()) {
      if (piece.num_shards() < 1) {
        return Invalid("axis ", dim.axis(), " has num_shards ", piece.num_shards(),
                       "; it must be at least 1");
      }
      if (piece.dim_value() < 0) return Invalid("axis ", dim.axis(), " has a negative size");
      if (piece.num_shards() > Mesh::kMaxRanks / count) {
        return Invalid("it has more than ", Mesh::kMaxRanks, " shards");
      }
      count *= piece.num_shards();
    }
  }
  return count;
}

absl::StatusOr<Groups> ListedGroups(const onnx::ShardingSpecProto& spec, int64_t devices) {
  std::map<int64_t, std::vector<int64_t>> keyed;
  for (const onnx::IntIntListEntryProto& entry : spec.index_to_device_group_map()) {
    if (entry.value().empty()) return Invalid("the device group ", entry.key(), " is empty");
    if (!keyed.try_emplace(entry.key(), entry.value().begin(), entry.value().end()).second) {
      return Invalid("two device groups have the key ", entry.key());
    }
  }
  Groups groups;
  absl::flat_hash_set<int64_t> seen;
  for (const int64_t key : spec.device()) {
    groups.push_back(keyed.contains(key) ? keyed.at(key) : std::vector<int64_t>{key});
    for (const int64_t device : groups.back()) {
      if (device < 0 || device >= devices) {
        return Invalid("it names device ", device, ", which is no device group, and the ",
                       "configuration has devices 0 to ", devices - 1);
      }
      if (!seen.insert(device).second) {
        return absl::UnimplementedError("a device holds several shards");
      }
    }
  }
  return groups;
}

absl::StatusOr<Groups> ReadGroups(const onnx::ShardingSpecProto& spec, int64_t devices) {
  ABSL_ASSIGN_OR_RETURN(const int64_t shards, CountShards(spec));
  if (shards > 1 ? spec.device_size() != shards : spec.device().empty()) {
    return Invalid("it has ", Counted(shards, "shard"), ", but lists ", spec.device_size(),
                   " devices or groups");
  }
  ABSL_ASSIGN_OR_RETURN(Groups groups, ListedGroups(spec, devices));
  // Some writers list the devices of a whole tensor without making them a group.
  if (shards == 1) {
    Groups all(1);
    for (const auto& group : groups) all[0].insert(all[0].end(), group.begin(), group.end());
    return all;
  }
  auto differs = [&](const auto& group) { return group.size() != groups.front().size(); };
  if (std::ranges::any_of(groups, differs)) {
    return absl::UnimplementedError("shards have different numbers of copies");
  }
  return groups;
}

// Gives each piece its size, from the dimension's where the spec leaves one out.
absl::StatusOr<std::vector<Piece>> ReadPieces(const onnx::ShardedDimProto& sharded, int dim,
                                              const onnx::TensorShapeProto::Dimension& declared) {
  std::vector<Piece> pieces;
  int64_t product = 1;
  for (const onnx::SimpleShardedDimProto& simple : sharded.simple_sharding()) {
    Piece& piece = pieces.emplace_back(Piece{.dim = dim, .shards = simple.num_shards()});
    if (simple.has_dim_value()) piece.size = simple.dim_value();
    if (__builtin_mul_overflow(product, piece.size.value_or(1), &product)) {
      return Invalid("the sizes of axis ", dim, " overflow");
    }
  }
  auto lacks_size = [](const Piece& piece) { return !piece.size; };
  const auto unknown = std::ranges::count_if(pieces, lacks_size);
  if (declared.has_dim_value() && declared.dim_value() >= 0 && unknown <= 1) {
    const int64_t size = declared.dim_value();
    if (unknown == 0 ? product != size : product == 0 || size % product != 0) {
      return Invalid("axis ", dim, " has size ", size, ", but its dim_values make ", product);
    }
    if (unknown == 1) std::ranges::find_if(pieces, lacks_size)->size = size / product;
  } else if (unknown > 0) {
    if (std::any_of(pieces.begin() + 1, pieces.end(), [](auto& each) { return each.shards > 1; })) {
      return absl::UnimplementedError("an inner factor of a symbolic dimension is split");
    }
    pieces = {Piece{.dim = dim, .shards = pieces.front().shards}};
  }
  return pieces;
}

}  // namespace

absl::StatusOr<DeviceSharding> ReadDeviceSharding(const onnx::ShardingSpecProto& spec,
                                                  const onnx::TensorShapeProto* shape,
                                                  int64_t devices) {
  DeviceSharding sharding;
  ABSL_ASSIGN_OR_RETURN(sharding.groups, ReadGroups(spec, devices));
  if (shape == nullptr) return absl::UnimplementedError("the file does not give the tensor's rank");
  sharding.rank = shape->dim_size();
  std::vector<bool> is_listed(sharding.rank);
  for (const onnx::ShardedDimProto& sharded : spec.sharded_dim()) {
    if (sharded.axis() < -sharding.rank || sharded.axis() >= sharding.rank) {
      return Invalid("it splits axis ", sharded.axis(), " of a tensor of rank ", sharding.rank);
    }
    const int dim = static_cast<int>((sharded.axis() + sharding.rank) % sharding.rank);
    if (is_listed[dim]) return Invalid("it lists axis ", dim, " twice");
    is_listed[dim] = true;
    ABSL_ASSIGN_OR_RETURN(const auto pieces, ReadPieces(sharded, dim, shape->dim(dim)));
    sharding.pieces.insert(sharding.pieces.end(), pieces.begin(), pieces.end());
  }
  return sharding;
}

}  // namespace apcc
