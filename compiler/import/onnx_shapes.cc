#include "compiler/import/onnx_shapes.h"

#include <cstdint>
#include <exception>
#include <utility>

#include "onnx/shape_inference/implementation.h"

namespace apcc {

OnnxShapes::OnnxShapes(const onnx::ModelProto& model) : model_(model) {
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    onnx::TensorShapeProto& shape = shapes_[tensor.name()];
    for (const int64_t size : tensor.dims()) shape.add_dim()->set_dim_value(size);
  }
  AddDeclared(model.graph());
}

void OnnxShapes::AddDeclared(const onnx::GraphProto& graph) {
  for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      const onnx::TypeProto::Tensor& type = value.type().tensor_type();
      if (type.has_shape()) shapes_.try_emplace(value.name(), type.shape());
    }
  }
}

const onnx::TensorShapeProto* OnnxShapes::Find(const std::string& name) {
  if (!shapes_.contains(name) && !std::exchange(has_inferred_, true)) {
    onnx::ModelProto inferred = model_;
    try {
      onnx::shape_inference::InferShapes(inferred);
    } catch (const std::exception&) {
      // Lowering reports what is wrong with the model, in the user's terms.
      return nullptr;
    }
    AddDeclared(inferred.graph());
  }
  const auto found = shapes_.find(name);
  return found == shapes_.end() ? nullptr : &found->second;
}

}  // namespace apcc
