#include "runtime/sharded_tensor.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/plan_tensors.h"
#include "support/names/names.h"

namespace apcc::runtime {

ShardedTensor::ShardedTensor(const plan::Plan& plan, const proto::Tensor& tensor)
    : spec_(SpecOf(plan, tensor)),
      sharding_(plan.shardings()[tensor.sharding()]),
      stacking_(tensor, sharding_.shape()) {}

void ShardedTensor::Place(int64_t rank, Backend& backend, std::byte* address) {
  shards_[rank] = {&backend, address, RegionOf(rank)};
}

int64_t ShardedTensor::BytesOn(int64_t rank) const {
  const auto found = shards_.find(rank);
  return found == shards_.end() ? 0 : RegionElements(found->second.region) * ByteWidth(spec_.type);
}

bool ShardedTensor::IsOwnedBy(int64_t rank) const {
  return sharding_.mesh.Contains(rank) && rank == FirstReplica(rank);
}

absl::Status ShardedTensor::Write(std::string_view whole) const {
  return Distribute(whole, [](Backend& backend, std::byte* destination, std::string_view source) {
    return backend.Write(destination, source, nullptr);
  });
}

absl::Status ShardedTensor::WriteAhead(std::string_view whole) const {
  return Distribute(whole, [](Backend& backend, std::byte* destination, std::string_view source) {
    return backend.WriteAhead(destination, source);
  });
}

absl::Status ShardedTensor::Distribute(std::string_view whole, Writer write) const {
  const int64_t width = ByteWidth(spec_.type);
  absl::Status status;
  for (const auto& [rank, shard] : shards_) {
    std::byte* next = shard.address;
    stacking_.ForEachJoinedStretch(shard.region, [&](int64_t first, int64_t count, bool) {
      status.Update(write(*shard.backend, next, whole.substr(first * width, count * width)));
      next += count * width;
    });
  }
  return status;
}

absl::StatusOr<Tensor> ShardedTensor::ReadShard(int64_t rank) const {
  const auto found = shards_.find(rank);
  if (found == shards_.end()) {
    return absl::NotFoundError(absl::StrCat(
        "rank ", rank,
        sharding_.mesh.Contains(rank) ? " is in another process, with its" : " holds no",
        " part of ", Quoted(spec_.name)));
  }
  Tensor local{spec_.type, sharding_.LocalShape(sharding_.mesh.CoordinatesOf(rank)),
               std::string(BytesOn(rank), '\0')};
  const Shard& shard = found->second;
  ABSL_RETURN_IF_ERROR(shard.backend->Read(shard.address, absl::MakeSpan(local.bytes)));
  return local;
}

absl::StatusOr<Tensor> ShardedTensor::Assemble(ShardReader read) const {
  const int64_t width = ByteWidth(spec_.type);
  Tensor whole{spec_.type, spec_.shape};
  double sum = 0;
  for (int64_t rank : sharding_.mesh.ranks()) {
    if (rank != FirstReplica(rank)) continue;
    ABSL_ASSIGN_OR_RETURN(std::string shard, read(rank));
    const Region region = RegionOf(rank);
    if (std::ssize(shard) != RegionElements(region) * width) {
      return absl::InternalError(absl::StrCat("rank ", rank, " gave ", shard.size(),
                                              " bytes, which are not its part of ",
                                              Quoted(spec_.name)));
    }
    if (!sharding_.partial.empty()) {
      // Only a statistic is partial, and it has one element.
      sum += LoadDouble(spec_.type, shard.data());
      whole.bytes.resize(width);
      StoreDouble(spec_.type, sum, whole.bytes.data());
      continue;
    }
    if (!stacking_.is_stacked() && std::ssize(shard) == spec_.bytes()) {
      whole.bytes = std::move(shard);
      continue;
    }
    whole.bytes.resize(spec_.bytes());
    const char* next = shard.data();
    stacking_.ForEachJoinedStretch(region, [&](int64_t first, int64_t count, bool repeats) {
      if (!repeats) std::copy_n(next, count * width, &whole.bytes[first * width]);
      next += count * width;
    });
  }
  return whole;
}

absl::Status ShardedTensor::CheckReplicas(ShardReader read) const {
  for (int64_t rank : sharding_.mesh.ranks()) {
    const int64_t first = FirstReplica(rank);
    if (rank == first) continue;
    ABSL_ASSIGN_OR_RETURN(const std::string original, read(first));
    ABSL_ASSIGN_OR_RETURN(const std::string copy, read(rank));
    if (copy == original) continue;
    const int64_t byte = std::ranges::mismatch(copy, original).in1 - copy.begin();
    return absl::DataLossError(absl::StrCat("ranks ", first, " and ", rank, " disagree on ",
                                            Quoted(spec_.name), ", first at element ",
                                            byte / ByteWidth(spec_.type), " of their shard"));
  }
  return absl::OkStatus();
}

Region ShardedTensor::RegionOf(int64_t rank) const {
  return ShardRegion(sharding_, sharding_.mesh.CoordinatesOf(rank));
}

int64_t ShardedTensor::FirstReplica(int64_t rank) const {
  const Mesh& mesh = sharding_.mesh;
  return mesh.RankAt(MovedAlong(mesh.CoordinatesOf(rank), sharding_.ReplicatedAxes(), 0));
}

}  // namespace apcc::runtime
