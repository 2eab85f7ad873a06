#include "runtime/sharded_tensor.h"

#include <algorithm>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "support/names/names.h"

namespace apcc::runtime {

void ShardedTensor::Place(int64_t rank, Backend& backend, std::byte* address) {
  shards_[rank] = {&backend, address, ShardRegion(sharding_, sharding_.mesh.CoordinatesOf(rank))};
}

absl::Status ShardedTensor::Write(std::string_view whole) const {
  const int64_t width = ByteWidth(spec_.type);
  absl::Status status;
  for (const auto& [rank, shard] : shards_) {
    std::byte* next = shard.address;
    ForEachStretch(shard.region, spec_.shape, [&](int64_t first, int64_t count) {
      status.Update(
          shard.backend->Write(next, whole.substr(first * width, count * width), nullptr));
      next += count * width;
    });
  }
  return status;
}

absl::StatusOr<Tensor> ShardedTensor::Read() const {
  const int64_t width = ByteWidth(spec_.type);
  Tensor whole{spec_.type, spec_.shape, std::string(spec_.bytes(), '\0')};
  absl::Status status;
  for (int64_t rank : sharding_.mesh.ranks()) {
    if (rank != FirstReplica(rank)) continue;
    ABSL_ASSIGN_OR_RETURN(const Shard* shard, ShardOf(rank));
    const std::byte* next = shard->address;
    ForEachStretch(shard->region, spec_.shape, [&](int64_t first, int64_t count) {
      status.Update(
          shard->backend->Read(next, absl::MakeSpan(&whole.bytes[first * width], count * width)));
      next += count * width;
    });
  }
  ABSL_RETURN_IF_ERROR(status);
  return whole;
}

absl::StatusOr<Tensor> ShardedTensor::ReadShard(int64_t rank) const {
  ABSL_ASSIGN_OR_RETURN(const Shard* shard, ShardOf(rank));
  Tensor local{spec_.type, sharding_.LocalShape(sharding_.mesh.CoordinatesOf(rank))};
  local.bytes.resize(ElementCount(local.shape) * ByteWidth(local.type));
  ABSL_RETURN_IF_ERROR(shard->backend->Read(shard->address, absl::MakeSpan(local.bytes)));
  return local;
}

absl::Status ShardedTensor::CheckReplicas() const {
  for (int64_t rank : sharding_.mesh.ranks()) {
    const int64_t first = FirstReplica(rank);
    if (rank == first) continue;
    ABSL_ASSIGN_OR_RETURN(const Tensor original, ReadShard(first));
    ABSL_ASSIGN_OR_RETURN(const Tensor copy, ReadShard(rank));
    if (copy.bytes == original.bytes) continue;
    const int64_t byte = std::ranges::mismatch(copy.bytes, original.bytes).in1 - copy.bytes.begin();
    return absl::DataLossError(absl::StrCat("ranks ", first, " and ", rank, " disagree on ",
                                            Quoted(spec_.name), ", first at element ",
                                            byte / ByteWidth(spec_.type), " of their shard"));
  }
  return absl::OkStatus();
}

absl::StatusOr<const ShardedTensor::Shard*> ShardedTensor::ShardOf(int64_t rank) const {
  if (const auto found = shards_.find(rank); found != shards_.end()) return &found->second;
  return absl::NotFoundError(absl::StrCat("rank ", rank, " holds no part of ", Quoted(spec_.name)));
}

int64_t ShardedTensor::FirstReplica(int64_t rank) const {
  const Mesh& mesh = sharding_.mesh;
  return mesh.RankAt(MovedAlong(mesh.CoordinatesOf(rank), sharding_.ReplicatedAxes(), 0));
}

}  // namespace apcc::runtime
