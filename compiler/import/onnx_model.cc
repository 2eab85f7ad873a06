#include "compiler/import/onnx_model.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/export_audit.h"
#include "compiler/import/onnx_types.h"
#include "compiler/import/torch_metadata.h"
#include "compiler/import/weights_file.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using NameSet = absl::flat_hash_set<std::string_view>;

enum class Role : uint8_t { kParameter, kBuffer, kConstant };

absl::Status Within(const absl::Status& status, std::string_view kind, std::string_view name) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(kind, " ", Quoted(name), ": ", status.message())};
}

bool IsStandardDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// The values that operators take as settings, such as shapes and ratios, and all that they are
// computed from.
NameSet FindSettings(const onnx::GraphProto& graph) {
  // From this input on.
  const absl::flat_hash_map<std::string_view, int> first_setting = {
      {"Clip", 1},       {"ConstantOfShape", 0}, {"CumSum", 1},
      {"Dropout", 1},    {"Expand", 1},          {"Pad", 1},
      {"Pow", 1},        {"Range", 0},           {"ReduceMax", 1},
      {"ReduceMean", 1}, {"ReduceMin", 1},       {"ReduceSum", 1},
      {"Reshape", 1},    {"SequenceAt", 1},      {"Slice", 1},
      {"Split", 1},      {"SplitToSequence", 1}, {"Squeeze", 1},
      {"Tile", 1},       {"Trilu", 1},           {"Unsqueeze", 1}};
  NameSet settings;
  for (int n = graph.node_size() - 1; n >= 0; --n) {
    const onnx::NodeProto& node = graph.node(n);
    const std::string& op = node.op_type();
    // These read no more than a type or a shape.
    if (op == "Shape" || op == "Size") continue;
    const int end = op == "CastLike" ? std::min(1, node.input_size()) : node.input_size();
    int begin = end;
    if (auto found = first_setting.find(op); found != first_setting.end()) begin = found->second;
    for (const std::string& output : node.output()) {
      if (!output.empty() && settings.contains(output)) begin = 0;
    }
    for (int i = begin; i < end; ++i) settings.insert(node.input(i));
  }
  return settings;
}

class Converter {
 public:
  Converter(const onnx::GraphProto& graph, const OnnxFile& file, proto::Program& program)
      : graph_(graph), file_(file), program_(program), settings_(FindSettings(graph)) {
    for (const auto* values : {&graph.value_info(), &graph.input()}) {
      for (const onnx::ValueInfoProto& value : *values) {
        if (!InputKind(value).empty()) kinds_[value.name()] = InputKind(value);
      }
    }
    // An initializer that is also an output has no value_info.
    for (const SignatureEntry& entry : Signature(graph)) {
      if (entry.kind == "PARAMETER") kinds_.try_emplace(entry.target, entry.kind);
    }
  }

  bool has_kinds() const { return !kinds_.empty(); }

  absl::Status Convert() {
    const std::vector<std::string_view> serialized = SerializedInitializers(file_);
    if (std::ssize(serialized) != graph_.initializer_size()) {
      return absl::InvalidArgumentError("the initializers are not validly encoded");
    }
    NameSet initialized;
    for (int i = 0; i < graph_.initializer_size(); ++i) {
      const onnx::TensorProto& tensor = graph_.initializer(i);
      initialized.insert(tensor.name());
      ABSL_RETURN_IF_ERROR(
          Within(AddInitializer(tensor, serialized[i]), "initializer", tensor.name()));
    }
    for (const onnx::ValueInfoProto& input : graph_.input()) {
      if (initialized.contains(input.name())) continue;
      ABSL_RETURN_IF_ERROR(Within(AddInput(input), "input", input.name()));
    }
    for (const onnx::NodeProto& node : graph_.node()) {
      const bool by_output = node.name().empty() && node.output_size() > 0;
      ABSL_RETURN_IF_ERROR(Within(AddNode(node), "node", by_output ? node.output(0) : node.name()));
    }
    for (const onnx::ValueInfoProto& output : graph_.output()) program_.add_outputs(output.name());
    return absl::OkStatus();
  }

 private:
  std::string_view KindOf(std::string_view name) const {
    const auto found = kinds_.find(name);
    return found == kinds_.end() ? std::string_view() : found->second;
  }

  Role RoleOf(const onnx::TensorProto& tensor, ElementType type, int64_t bytes) const {
    // A larger constant, such as a folded weight, stays in its file as a buffer.
    constexpr int64_t kMaxConstantBytes = int64_t{1} << 20;
    const std::string_view kind = KindOf(tensor.name());
    if (kind == "PARAMETER" && IsFloat(type)) return Role::kParameter;
    if (settings_.contains(tensor.name())) return Role::kConstant;
    if (!has_kinds() && IsFloat(type)) return Role::kParameter;
    return kind == "PARAMETER" || kind == "BUFFER" || bytes > kMaxConstantBytes ? Role::kBuffer
                                                                                : Role::kConstant;
  }

  absl::Status AddInitializer(const onnx::TensorProto& tensor, std::string_view serialized) {
    ABSL_ASSIGN_OR_RETURN(const ElementType type, ElementTypeFromOnnx(tensor.data_type()));
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes, TensorBytes(type, tensor.dims()));
    const Role role = RoleOf(tensor, type, bytes);
    if (role == Role::kConstant) {
      proto::NamedConstant& constant = *program_.add_constants();
      constant.set_name(tensor.name());
      ABSL_ASSIGN_OR_RETURN(*constant.mutable_value(), ReadLiteral(tensor, file_));
      return absl::OkStatus();
    }
    proto::Parameter& parameter = *program_.add_parameters();
    parameter.set_name(tensor.name());
    parameter.set_type(type);
    *parameter.mutable_shape() = tensor.dims();
    parameter.set_buffer(role == Role::kBuffer);
    ABSL_ASSIGN_OR_RETURN(*parameter.mutable_source(),
                          LocateInitializer(tensor, serialized, file_));
    return absl::OkStatus();
  }

  absl::Status AddInput(const onnx::ValueInfoProto& value) {
    const onnx::TypeProto::Tensor& tensor = value.type().tensor_type();
    if (!tensor.has_shape()) {
      return absl::UnimplementedError("an input must be a tensor whose rank the file states");
    }
    ABSL_ASSIGN_OR_RETURN(const ElementType type, ElementTypeFromOnnx(tensor.elem_type()));
    const std::string_view kind = KindOf(value.name());
    if (kind == "PARAMETER" || kind == "BUFFER" || kind == "CONSTANT_TENSOR") {
      proto::Parameter& parameter = *program_.add_parameters();
      parameter.set_name(value.name());
      parameter.set_type(type);
      parameter.set_buffer(kind != "PARAMETER" || !IsFloat(type));
      for (const auto& dim : tensor.shape().dim()) {
        if (!dim.has_dim_value()) return absl::InvalidArgumentError("a weight needs a fixed shape");
        parameter.add_shape(dim.dim_value());
      }
      return absl::OkStatus();
    }
    proto::Input& input = *program_.add_inputs();
    input.set_name(value.name());
    input.set_type(type);
    for (const auto& dim : tensor.shape().dim()) {
      if (dim.has_dim_value() && dim.dim_value() >= 0) {
        input.add_shape(absl::StrCat(dim.dim_value()));
      } else if (!dim.dim_param().empty()) {
        input.add_shape(dim.dim_param());
      } else {
        input.add_shape(absl::StrCat(value.name(), "_", input.shape_size()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddNode(const onnx::NodeProto& from) {
    proto::Node& node = *program_.add_nodes();
    node.set_name(from.name());
    node.set_op(IsStandardDomain(from.domain())
                    ? from.op_type()
                    : absl::StrCat(from.domain(), "::", from.op_type()));
    // PyTorch exports detach() as an Identity, and an embedding as a Gather.
    const std::string_view function = SourceCall(from).value_or(FxCall()).function;
    if (node.op() == "Identity" && function == "aten.detach") node.set_op("StopGradient");
    if (node.op() == "Gather" && function == "aten.embedding") {
      proto::Node::Attribute& wrap = *node.add_attributes();
      wrap.set_name("wrap");
      wrap.add_ints(0);
    }
    *node.mutable_inputs() = from.input();
    *node.mutable_outputs() = from.output();
    node.set_module(ModulePath(from));
    // Subgraphs and the like keep only their names. No supported operator has such an attribute, so
    // lowering refuses the node together with all other unsupported ones.
    for (const onnx::AttributeProto& value : from.attribute()) {
      proto::Node::Attribute& attribute = *node.add_attributes();
      attribute.set_name(value.name());
      *attribute.mutable_ints() = value.ints();
      attribute.mutable_floats()->Assign(value.floats().begin(), value.floats().end());
      // Writers that follow proto3 leave out a zero.
      if (value.type() == onnx::AttributeProto::INT) attribute.add_ints(value.i());
      if (value.type() == onnx::AttributeProto::FLOAT) attribute.add_floats(value.f());
      if (value.type() == onnx::AttributeProto::STRING) attribute.set_text(Printable(value.s()));
      if (value.has_t()) {
        ABSL_ASSIGN_OR_RETURN(*attribute.mutable_tensor(), ReadLiteral(value.t(), file_));
      }
    }
    return absl::OkStatus();
  }

  const onnx::GraphProto& graph_;
  const OnnxFile& file_;
  proto::Program& program_;
  const NameSet settings_;
  absl::flat_hash_map<std::string_view, std::string_view> kinds_;
};

absl::StatusOr<int32_t> StandardOpset(const onnx::ModelProto& model) {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (IsStandardDomain(opset.domain()) && opset.version() > 0 &&
        opset.version() <= std::numeric_limits<int32_t>::max()) {
      return static_cast<int32_t>(opset.version());
    }
  }
  return absl::InvalidArgumentError(
      "the model names no version of ONNX's operator set; the file may be truncated");
}

}  // namespace

absl::StatusOr<ImportedModel> ConvertOnnx(const onnx::ModelProto& model, const OnnxFile& file) {
  if (model.graph().sparse_initializer_size() > 0) {
    return absl::UnimplementedError("sparse initializers are not supported; make them dense");
  }
  ImportedModel imported;
  proto::Program& program = imported.program;
  program.set_format_version(kProgramFormatVersion);
  program.set_name(std::filesystem::path(file.path).stem().string());
  ABSL_ASSIGN_OR_RETURN(const int32_t opset, StandardOpset(model));
  program.set_opset(opset);

  Converter converter(model.graph(), file, program);
  ABSL_RETURN_IF_ERROR(converter.Convert());
  const auto trained = std::ranges::count(program.parameters(), false, &proto::Parameter::buffer);
  if (!converter.has_kinds() && trained > 0) {
    imported.notes.push_back(
        absl::StrCat("the file does not say which tensors are parameters, so its float "
                     "initializers (",
                     trained, ") are taken to be"));
  }
  AuditExport(model, imported);
  return imported;
}

}  // namespace apcc
