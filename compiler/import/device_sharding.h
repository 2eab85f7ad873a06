// ONNX's ShardingSpecProto, which lists devices and knows no mesh, checked and expanded.
#ifndef APCC_COMPILER_IMPORT_DEVICE_SHARDING_H_
#define APCC_COMPILER_IMPORT_DEVICE_SHARDING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

namespace apcc {

struct DeviceSharding {
  // A factor of a dimension.
  struct Piece {
    int dim = 0;
    // Only a dimension's one piece may lack it.
    std::optional<int64_t> size;
    int64_t shards = 1;
  };

  int rank = 0;
  // Shards are numbered row-major by these.
  std::vector<Piece> pieces;
  // For each shard, the devices that hold it. Groups are equally large, and share no device.
  std::vector<std::vector<int64_t>> groups;
};

// Fails with InvalidArgument if the spec is malformed, and with Unimplemented if it is well formed
// but no layout of apcc's. `shape` is null if it is unknown.
absl::StatusOr<DeviceSharding> ReadDeviceSharding(const onnx::ShardingSpecProto& spec,
                                                  const onnx::TensorShapeProto* shape,
                                                  int64_t devices);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_DEVICE_SHARDING_H_
