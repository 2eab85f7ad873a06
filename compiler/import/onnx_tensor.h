// The values of ONNX tensors, wherever the file keeps them.
#ifndef APCC_COMPILER_IMPORT_ONNX_TENSOR_H_
#define APCC_COMPILER_IMPORT_ONNX_TENSOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "proto/tensor.pb.h"

namespace apcc {

struct OnnxFile {
  std::string path;
  std::string_view bytes;
  // What ReadLiteral has read from other files so far. Any number of tensors may name one range.
  mutable int64_t external_literal_bytes = 0;
};

// The serialized TensorProto of each initializer, in order, as parts of `file.bytes`.
std::vector<std::string_view> SerializedInitializers(const OnnxFile& file);

absl::StatusOr<proto::Literal> ReadLiteral(const onnx::TensorProto& tensor, const OnnxFile& file);

// Refers to the values where they lie, unless they are varints, which become a literal.
absl::StatusOr<proto::TensorSource> LocateInitializer(const onnx::TensorProto& tensor,
                                                      std::string_view serialized,
                                                      const OnnxFile& file);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_ONNX_TENSOR_H_
