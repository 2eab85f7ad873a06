// A tensor that lies in shards on the ranks' devices, as the host writes and reads it between
// steps. Only the shards of this process are placed. Others are read through a ShardReader.
#ifndef APCC_RUNTIME_SHARDED_TENSOR_H_
#define APCC_RUNTIME_SHARDED_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/layout/region.h"
#include "ir/layout/sharding.h"
#include "ir/plan/plan.h"
#include "ir/plan/stacking.h"
#include "runtime/backend.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

// The bytes of a rank's shard.
using ShardReader = absl::FunctionRef<absl::StatusOr<std::string>(int64_t rank)>;

class ShardedTensor {
 public:
  ShardedTensor(const plan::Plan& plan, const proto::Tensor& tensor);

  // Says where a rank of the mesh keeps its shard.
  void Place(int64_t rank, Backend& backend, std::byte* address);

  const TensorSpec& spec() const { return spec_; }
  // 0 for a rank that is not placed.
  int64_t BytesOn(int64_t rank) const;
  // Whether the rank holds the first copy of a shard. Such ranks together hold the tensor once.
  bool IsOwnedBy(int64_t rank) const;

  // Give every placed rank its part of the whole tensor, at once or as Backend::WriteAhead does.
  // They allocate nothing.
  absl::Status Write(std::string_view whole) const;
  absl::Status WriteAhead(std::string_view whole) const;

  // Of a placed rank.
  absl::StatusOr<Tensor> ReadShard(int64_t rank) const;
  // Reads each owner's shard once. The terms of a partial sum are added.
  absl::StatusOr<Tensor> Assemble(ShardReader read) const;
  // Fails with DataLoss if two copies of a shard differ in any bit.
  absl::Status CheckReplicas(ShardReader read) const;

 private:
  struct Shard {
    Backend* backend = nullptr;
    std::byte* address = nullptr;
    Region region;
  };
  using Writer = absl::FunctionRef<absl::Status(Backend&, std::byte*, std::string_view)>;

  absl::Status Distribute(std::string_view whole, Writer write) const;
  Region RegionOf(int64_t rank) const;
  // The rank that holds the first copy of `rank`'s shard.
  int64_t FirstReplica(int64_t rank) const;

  TensorSpec spec_;
  Sharding sharding_;
  plan::Stacking stacking_;
  // By rank.
  std::map<int64_t, Shard> shards_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_SHARDED_TENSOR_H_
