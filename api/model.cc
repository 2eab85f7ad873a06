#include <utility>

#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "api/dl_tensors.h"
#include "api/model_data.h"
#include "compiler/import/program_parts.h"
#include "compiler/import/running_statistics.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/proto_file/proto_file.h"

namespace apcc::api {

absl::StatusOr<Model> Model::Load(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(ImportedModel imported, ReadModel(path));
  return Model(std::make_shared<const Data>(Data{std::move(imported)}));
}

absl::Status Model::Save(const std::string& path) const {
  if (!data_->imported.program.has_file()) return WriteProtoFile(path, data_->imported.program);
  return Invalid("a model that was loaded has its weights in its files; copy those");
}

const std::vector<std::string>& Model::notes() const { return data_->imported.notes; }

struct ModelBuilder::Data {
  void Blame(std::string_view name, const absl::Status& fault) {
    if (!fault.ok()) status.Update(Within(fault, Quoted(name)));
  }

  ElementType TypeOf(std::string_view name, DLDataType type) {
    const absl::StatusOr<ElementType> known = ToElementType(type);
    Blame(name, known.status());
    return known.value_or(proto::F32);
  }

  proto::Literal LiteralOf(std::string_view name, const DLTensor& values) {
    std::string copy;
    const absl::StatusOr<runtime::TensorView> view = CallersMemory().Read(values, copy);
    Blame(name, view.status());
    proto::Literal literal;
    if (!view.ok()) return literal;
    literal.set_type(view->type);
    literal.mutable_shape()->Assign(view->shape.begin(), view->shape.end());
    literal.set_raw(view->bytes);
    return literal;
  }

  proto::Parameter& AddParameter(std::string_view name, const DLTensor& values) {
    proto::Literal literal = LiteralOf(name, values);
    const ElementType type = literal.type();
    const Shape shape(literal.shape().begin(), literal.shape().end());
    return AppendParameter(program, name, type, shape, LiteralSource(std::move(literal)));
  }

  // The colon keeps it apart from the caller's names.
  std::string FreshName(std::string_view stem) {
    return absl::StrCat(module, module.empty() ? "" : ".", stem, ":", names_made++);
  }

  proto::Program program;
  std::string module;
  int64_t names_made = 0;
  absl::Status status;
};

ModelBuilder::ModelBuilder(std::string_view name) : data_(std::make_unique<Data>()) {
  data_->program.set_format_version(kProgramFormatVersion);
  data_->program.set_name(name);
}
ModelBuilder::ModelBuilder(ModelBuilder&&) noexcept = default;
ModelBuilder& ModelBuilder::operator=(ModelBuilder&&) noexcept = default;
ModelBuilder::~ModelBuilder() = default;

void ModelBuilder::SetModule(std::string_view path) { data_->module = path; }

std::string ModelBuilder::Input(std::string_view name, DLDataType type,
                                const std::vector<Dim>& shape) {
  proto::Input& input = AppendInput(data_->program, name, data_->TypeOf(name, type));
  for (const Dim& dim : shape) input.add_shape(dim.text);
  return std::string(name);
}

std::string ModelBuilder::Parameter(std::string_view name, DLDataType type, const Shape& shape,
                                    const Distribution& start) {
  proto::TensorSource source = std::visit(
      absl::Overload{
          [](const Fill& fill) { return FillSource(fill.value); },
          [](const Normal& normal) { return NormalSource(normal.stddev, normal.mean); },
          [](const Uniform& uniform) { return UniformSource(uniform.low, uniform.high); }},
      start);
  return AppendParameter(data_->program, name, data_->TypeOf(name, type), shape, std::move(source))
      .name();
}

std::string ModelBuilder::Parameter(std::string_view name, const DLTensor& values) {
  return data_->AddParameter(name, values).name();
}

std::string ModelBuilder::Buffer(std::string_view name, const DLTensor& values,
                                 std::string_view next) {
  proto::Parameter& buffer = data_->AddParameter(name, values);
  buffer.set_buffer(true);
  buffer.set_next(next);
  return buffer.name();
}

std::string ModelBuilder::Constant(const DLTensor& values) {
  const std::string name = data_->FreshName("constant");
  return AppendConstant(data_->program, name, data_->LiteralOf(name, values)).name();
}

std::string ModelBuilder::Scalar(float value) { return Constant(TensorRef(&value, {})); }

std::string ModelBuilder::Ints(const std::vector<int64_t>& values) {
  return Constant(TensorRef(values.data(), {std::ssize(values)}));
}

void ModelBuilder::Tie(std::string_view parameter, std::string_view alias) {
  if (AppendAlias(data_->program, parameter, alias)) return;
  data_->Blame(parameter, Invalid("it is no parameter, so it cannot be tied"));
}

void ModelBuilder::Declare(const CustomOp& op) {
  proto::CustomOp& message = *data_->program.add_custom_ops();
  message.set_name(op.name);
  message.set_equation(op.equation);
  message.set_whole(op.whole);
  message.mutable_gradients()->Assign(op.gradients.begin(), op.gradients.end());
  message.set_flops(op.flops);
  for (const auto& [letter, size] : op.sizes)
    (*message.mutable_sizes())[std::string(1, letter)] = size;
  if (op.type) message.set_type(data_->TypeOf(op.name, *op.type));
}

std::string ModelBuilder::Add(const Node& node) {
  proto::Node& message =
      AppendNode(data_->program, node.op, data_->module, node.inputs, node.outputs);
  message.set_name(node.id);
  if (node.outputs.empty()) message.add_outputs(node.id);
  for (const Attribute& attribute : node.attributes) {
    proto::Node::Attribute& added = *message.add_attributes();
    added.set_name(attribute.name);
    std::visit(absl::Overload{[&](const std::vector<int64_t>& v) {
                                added.mutable_ints()->Assign(v.begin(), v.end());
                              },
                              [&](const std::vector<double>& v) {
                                added.mutable_floats()->Assign(v.begin(), v.end());
                              },
                              [&](const std::string& text) { added.set_text(text); }},
               attribute.value);
  }
  return message.outputs(0);
}

std::string ModelBuilder::Op(std::string_view op, const std::vector<std::string>& inputs,
                             const std::vector<Attribute>& attributes) {
  return Add({.id = data_->FreshName(op),
              .op = std::string(op),
              .inputs = inputs,
              .attributes = attributes});
}

void ModelBuilder::Output(const std::string& value, std::string_view name) {
  const bool is_renamed = !name.empty() && name != value;
  data_->program.add_outputs(is_renamed ? Add({std::string(name), "Identity", {value}}) : value);
}

absl::StatusOr<Model> ModelBuilder::Build() const {
  ABSL_RETURN_IF_ERROR(data_->status);
  ImportedModel imported{.program = data_->program};
  LinkRunningStatistics(imported.program);
  return Model(std::make_shared<const Model::Data>(Model::Data{std::move(imported)}));
}

}  // namespace apcc::api
