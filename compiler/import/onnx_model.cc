#include "compiler/import/onnx_model.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/export_audit.h"
#include "compiler/import/export_marks.h"
#include "compiler/import/export_parameters.h"
#include "compiler/import/export_traces.h"
#include "compiler/import/onnx_layout.h"
#include "compiler/import/onnx_names.h"
#include "compiler/import/onnx_opset.h"
#include "compiler/import/onnx_reads.h"
#include "compiler/import/onnx_types.h"
#include "compiler/import/running_statistics.h"
#include "compiler/import/torch_metadata.h"
#include "compiler/import/weights_file.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using NameSet = absl::flat_hash_set<std::string_view>;

enum class Role : uint8_t { kParameter, kBuffer, kConstant };

class Converter {
 public:
  Converter(const onnx::ModelProto& model, const OnnxFile& file, const ExportMarks& marks,
            proto::Program& program)
      : graph_(model.graph()),
        file_(file),
        marks_(marks),
        program_(program),
        settings_(FindSettings(graph_, ExporterOf(model))) {
    for (const auto* values : {&graph_.value_info(), &graph_.input()}) {
      for (const onnx::ValueInfoProto& value : *values) {
        if (!InputKind(value).empty()) kinds_[value.name()] = InputKind(value);
      }
    }
    // An initializer that is also an output has no value_info.
    for (const SignatureEntry& entry : Signature(graph_)) {
      if (entry.kind == "PARAMETER" || entry.kind == "BUFFER") {
        kinds_.try_emplace(entry.target, entry.kind);
      }
    }
  }

  bool has_kinds() const { return !kinds_.empty(); }

  absl::Status Convert() {
    const std::vector<std::string_view> serialized = SerializedInitializers(file_);
    if (std::ssize(serialized) != graph_.initializer_size()) {
      return Invalid("the initializers are not validly encoded");
    }
    NameSet initialized;
    for (int i = 0; i < graph_.initializer_size(); ++i) {
      const onnx::TensorProto& tensor = graph_.initializer(i);
      initialized.insert(tensor.name());
      ABSL_RETURN_IF_ERROR(
          Within(AddInitializer(tensor, serialized[i]), "initializer ", Quoted(tensor.name())));
    }
    for (const onnx::ValueInfoProto& input : graph_.input()) {
      if (initialized.contains(input.name())) continue;
      ABSL_RETURN_IF_ERROR(Within(AddInput(input), "input ", Quoted(input.name())));
    }
    for (const onnx::NodeProto& node : graph_.node()) {
      ABSL_RETURN_IF_ERROR(Within(AddNode(node), "node ", Quoted(NodeName(node))));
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
    if (marks_.updates.contains(tensor.name()) || tensor.name().ends_with("num_batches_tracked") ||
        (kind == "BUFFER" && marks_.aliases.contains(tensor.name()))) {
      return Role::kBuffer;
    }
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
        if (!dim.has_dim_value()) return Invalid("a weight needs a fixed shape");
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
    *node.mutable_inputs() = from.input();
    *node.mutable_outputs() = from.output();
    node.set_module(ModulePath(from));
    node.set_module_class(ModuleClass(from));
    node.set_call(ModuleCall(from));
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
      if (value.has_sparse_tensor()) {
        return absl::UnimplementedError("sparse tensors are not supported; make it dense");
      }
      if (value.has_t()) {
        ABSL_ASSIGN_OR_RETURN(*attribute.mutable_tensor(), ReadLiteral(value.t(), file_));
      }
    }
    return absl::OkStatus();
  }

  const onnx::GraphProto& graph_;
  const OnnxFile& file_;
  const ExportMarks& marks_;
  proto::Program& program_;
  const NameSet settings_;
  absl::flat_hash_map<std::string_view, std::string_view> kinds_;
};

}  // namespace

absl::StatusOr<ImportedModel> ConvertOnnx(const onnx::ModelProto& model, const OnnxFile& file) {
  if (model.graph().sparse_initializer_size() > 0) {
    return absl::UnimplementedError(
        absl::StrCat("initializer ", Quoted(model.graph().sparse_initializer(0).values().name()),
                     ": sparse tensors are not supported; make it dense"));
  }
  ImportedModel imported;
  proto::Program& program = imported.program;
  program.set_format_version(kProgramFormatVersion);
  program.set_name(std::filesystem::path(file.path).stem().string());
  program.set_opset(StandardVersion(model.opset_import()));
  if (program.opset() == 0) {
    return Invalid("the model names no version of ONNX's operator set; the file may be truncated");
  }

  ABSL_ASSIGN_OR_RETURN(const ExportMarks marks, ReadExportMarks(model));
  Converter converter(model, file, marks, program);
  ABSL_RETURN_IF_ERROR(converter.Convert());
  RestoreTraces(model, imported);
  ABSL_RETURN_IF_ERROR(ApplyExportMarks(marks, program));
  if (ExporterOf(model) == Exporter::kTorchScript) SeparateMergedStatistics(program);
  LinkRunningStatistics(program);

  const auto trained = std::ranges::count(program.parameters(), false, &proto::Parameter::buffer);
  if (!converter.has_kinds() && trained > 0) {
    imported.notes.push_back(
        absl::StrCat("the file does not say which tensors are parameters, so its float "
                     "initializers (",
                     trained, ") are taken to be"));
  }
  AuditExport(model, imported);
  imported.frozen = RestoreFrozenParameters(marks, program);
  ABSL_RETURN_IF_ERROR(ReadOnnxLayout(model, file, imported));
  return imported;
}

}  // namespace apcc
