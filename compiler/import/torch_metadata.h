// What PyTorch's exporters record in an ONNX file beside the graph.
#ifndef APCC_COMPILER_IMPORT_TORCH_METADATA_H_
#define APCC_COMPILER_IMPORT_TORCH_METADATA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/onnx_pb.h"

namespace apcc {

// The model's metadata under which apcc.export writes the version of its format.
inline constexpr std::string_view kExportVersionKey = "apcc.export";

// Empty if `message`, a model, graph, node or value, has no such entry.
template <typename Message>
std::string_view Metadata(const Message& message, std::string_view key) {
  for (const onnx::StringStringEntryProto& entry : message.metadata_props()) {
    if (entry.key() == key) return entry.value();
  }
  return {};
}

// kTorchScript and kDynamo are torch.onnx.export with dynamo=False and dynamo=True.
enum class Exporter : uint8_t { kOther, kTorchScript, kDynamo, kApcc };

Exporter ExporterOf(const onnx::ModelProto& file);

// One line of the exported program's signature. Its views point into the graph.
struct SignatureEntry {
  // The name that FX calls use, as in "p_lm_head_weight".
  std::string_view placeholder;
  // "PARAMETER", "BUFFER", "USER_INPUT", "BUFFER_MUTATION" and so on.
  std::string_view kind;
  // The model's own name, as in "lm_head.weight". Empty for user inputs and outputs.
  std::string_view target;

  bool is_output() const { return kind.ends_with("_OUTPUT") || kind.ends_with("_MUTATION"); }
};

// Empty for files of other producers, and of the TorchScript exporter.
std::vector<SignatureEntry> Signature(const onnx::GraphProto& graph);

// "PARAMETER", "BUFFER", "CONSTANT_TENSOR", "USER_INPUT", or empty.
std::string_view InputKind(const onnx::ValueInfoProto& value);

// The values from which the exporter's optimizer computed this one.
std::vector<std::string_view> FoldedFrom(const onnx::ValueInfoProto& value);

// As in "transformer.h.0.attn". Empty for the root module, and if the file does not say.
std::string ModulePath(const onnx::NodeProto& node);
// That module's class, as in "Linear", and the number of its call. Empty and 0 if the file does not
// say.
std::string_view ModuleClass(const onnx::NodeProto& node);
int ModuleCall(const onnx::NodeProto& node);

// The PyTorch call that a node came from. Its views point into the node.
struct FxCall {
  // The whole record, which all the nodes of one call share.
  std::string_view text;
  // The FX value that it gives, as in "embedding_1".
  std::string_view name;
  // As in "aten.embedding".
  std::string_view function;
  std::vector<std::string_view> positional;
  // Each as "name: value".
  std::vector<std::string_view> keywords;
  // The FX values that the arguments name, without their "%".
  std::vector<std::string_view> operands;
  // False if the arguments are cut short, or written in an unknown way.
  bool is_whole = false;

  // Empty if the call leaves the argument to its default.
  std::string_view Argument(size_t position, std::string_view keyword) const;
};

std::optional<FxCall> SourceCall(const onnx::NodeProto& node);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_TORCH_METADATA_H_
