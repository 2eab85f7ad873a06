// The shapes of an ONNX graph's values, as far as the file tells.
#ifndef APCC_COMPILER_IMPORT_ONNX_SHAPES_H_
#define APCC_COMPILER_IMPORT_ONNX_SHAPES_H_

#include <map>
#include <string>

#include "onnx/onnx_pb.h"

namespace apcc {

// `model` must outlive it.
class OnnxShapes {
 public:
  explicit OnnxShapes(const onnx::ModelProto& model);

  // Null if the value's rank is unknown. The first value that the file does not declare makes ONNX
  // infer the shapes of all.
  const onnx::TensorShapeProto* Find(const std::string& name);

 private:
  void AddDeclared(const onnx::GraphProto& graph);

  const onnx::ModelProto& model_;
  std::map<std::string, onnx::TensorShapeProto> shapes_;
  bool has_inferred_ = false;
};

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_ONNX_SHAPES_H_
