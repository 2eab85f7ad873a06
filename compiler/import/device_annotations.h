// The multi-device annotations on an ONNX model's nodes, checked.
#ifndef APCC_COMPILER_IMPORT_DEVICE_ANNOTATIONS_H_
#define APCC_COMPILER_IMPORT_DEVICE_ANNOTATIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/device_sharding.h"
#include "onnx/onnx_pb.h"

namespace apcc {

struct AnnotatedNode {
  struct Tensor {
    std::string name;
    DeviceSharding sharding;
  };

  const onnx::NodeProto* node = nullptr;
  std::optional<int> stage;
  std::vector<Tensor> tensors;
};

struct DeviceAnnotations {
  int64_t devices = 0;
  // In the graph's order.
  std::vector<AnnotatedNode> nodes;
};

// Those of the model's first configuration. They point into `model`. What is malformed is an error,
// and what apcc cannot follow is left out and added to `notes`.
absl::StatusOr<DeviceAnnotations> ReadDeviceAnnotations(const onnx::ModelProto& model,
                                                        std::vector<std::string>& notes);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_DEVICE_ANNOTATIONS_H_
