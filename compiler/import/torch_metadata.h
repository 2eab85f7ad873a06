// What PyTorch's exporters record in an ONNX file beside the graph.
#ifndef APCC_COMPILER_IMPORT_TORCH_METADATA_H_
#define APCC_COMPILER_IMPORT_TORCH_METADATA_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/onnx_pb.h"

namespace apcc {

// One line of the exported program's signature. Its views point into the graph.
struct SignatureEntry {
  // The name that FX calls use, as in "p_lm_head_weight".
  std::string_view placeholder;
  // "PARAMETER", "BUFFER", "USER_INPUT", "BUFFER_MUTATION" and so on.
  std::string_view kind;
  // The model's own name, as in "lm_head.weight". Empty for user inputs and outputs.
  std::string_view target;
};

// Empty for files of other producers, and of the TorchScript exporter.
std::vector<SignatureEntry> Signature(const onnx::GraphProto& graph);

// "PARAMETER", "BUFFER", "CONSTANT_TENSOR", "USER_INPUT", or empty.
std::string_view InputKind(const onnx::ValueInfoProto& value);

// The values from which the exporter's optimizer computed this one.
std::vector<std::string_view> FoldedFrom(const onnx::ValueInfoProto& value);

// As in "transformer.h.0.attn". Empty for the root module, and if the file does not say.
std::string ModulePath(const onnx::NodeProto& node);

// The PyTorch call that a node came from. Its views point into the node.
struct FxCall {
  // As in "aten.embedding".
  std::string_view function;
  std::vector<std::string_view> positional;
  // Each as "name: value".
  std::vector<std::string_view> keywords;
  // The FX values that the arguments name, without their "%".
  std::vector<std::string_view> operands;

  // Empty if the call leaves the argument to its default.
  std::string_view Argument(size_t position, std::string_view keyword) const;
};

std::optional<FxCall> SourceCall(const onnx::NodeProto& node);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_TORCH_METADATA_H_
