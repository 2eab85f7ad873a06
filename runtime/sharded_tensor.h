// A tensor that lies in shards on the ranks' devices, as the host writes and reads it between
// steps.
#ifndef APCC_RUNTIME_SHARDED_TENSOR_H_
#define APCC_RUNTIME_SHARDED_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "ir/layout/region.h"
#include "ir/layout/sharding.h"
#include "runtime/backend.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

class ShardedTensor {
 public:
  ShardedTensor(TensorSpec spec, Sharding sharding)
      : spec_(std::move(spec)), sharding_(std::move(sharding)) {}

  // Says where a rank of the mesh keeps its shard.
  void Place(int64_t rank, Backend& backend, std::byte* address);

  const TensorSpec& spec() const { return spec_; }

  // Gives every placed rank its part of the whole tensor. Allocates nothing.
  absl::Status Write(std::string_view whole) const;
  absl::StatusOr<Tensor> Read() const;
  absl::StatusOr<Tensor> ReadShard(int64_t rank) const;
  // Fails with DataLoss if two copies of a shard differ in any bit.
  absl::Status CheckReplicas() const;

 private:
  struct Shard {
    Backend* backend = nullptr;
    std::byte* address = nullptr;
    Region region;
  };

  absl::StatusOr<const Shard*> ShardOf(int64_t rank) const;
  // The rank that holds the first copy of `rank`'s shard.
  int64_t FirstReplica(int64_t rank) const;

  TensorSpec spec_;
  Sharding sharding_;
  // By rank.
  std::map<int64_t, Shard> shards_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_SHARDED_TENSOR_H_
