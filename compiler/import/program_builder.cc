#include "compiler/import/program_builder.h"

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"

namespace apcc {

ProgramBuilder::Attribute::Attribute(std::string_view name, const std::vector<int64_t>& values) {
  message.set_name(name);
  message.mutable_ints()->Assign(values.begin(), values.end());
}

ProgramBuilder::Attribute::Attribute(std::string_view name, double value) {
  message.set_name(name);
  message.add_floats(value);
}

ProgramBuilder::Attribute::Attribute(std::string_view name, const char* text) {
  message.set_name(name);
  message.set_text(text);
}

ProgramBuilder::Attribute::Attribute(std::string_view name, proto::Literal tensor) {
  message.set_name(name);
  *message.mutable_tensor() = std::move(tensor);
}

ProgramBuilder::ProgramBuilder(std::string_view name) { program_.set_name(name); }

ProgramBuilder::Scope ProgramBuilder::Module(std::string_view name) {
  return {module_, Qualified(name)};
}

std::string ProgramBuilder::Input(std::string_view name, ElementType type,
                                  const std::vector<Dim>& shape) {
  proto::Input& input = AppendInput(program_, name, type);
  for (const Dim& dim : shape) input.add_shape(dim.text);
  return input.name();
}

std::string ProgramBuilder::Parameter(std::string_view name, const Shape& shape,
                                      proto::TensorSource source, ElementType type) {
  return AppendParameter(program_, Qualified(name), type, shape, std::move(source)).name();
}

void ProgramBuilder::Tie(std::string_view parameter, std::string_view alias) {
  ABSL_CHECK(AppendAlias(program_, parameter, alias)) << parameter << " is not a parameter";
}

std::string ProgramBuilder::Constant(proto::Literal value) {
  return AppendConstant(program_, FreshName("constant"), std::move(value)).name();
}

std::string ProgramBuilder::Scalar(double value) { return Constant(FloatLiteral({}, {value})); }

std::string ProgramBuilder::Ints(const std::vector<int64_t>& values) {
  return Constant(IntLiteral({std::ssize(values)}, values));
}

std::string ProgramBuilder::Op(std::string_view op, const std::vector<std::string>& inputs,
                               const std::vector<Attribute>& attributes) {
  return MultiOp(1, op, inputs, attributes).front();
}

std::string ProgramBuilder::NamedOp(std::string_view name, std::string_view op,
                                    const std::vector<std::string>& inputs,
                                    const std::vector<Attribute>& attributes) {
  std::string output = Qualified(name);
  AddNode(op, inputs, {output}, attributes);
  return output;
}

std::vector<std::string> ProgramBuilder::MultiOp(int count, std::string_view op,
                                                 const std::vector<std::string>& inputs,
                                                 const std::vector<Attribute>& attributes) {
  std::vector<std::string> outputs(count);
  for (std::string& output : outputs) output = FreshName(op);
  AddNode(op, inputs, outputs, attributes);
  return outputs;
}

void ProgramBuilder::Output(const std::string& value, std::string_view name) {
  if (name.empty() || name == value) {
    program_.add_outputs(value);
  } else {
    AddNode("Identity", {value}, {std::string(name)}, {});
    program_.add_outputs(name);
  }
}

std::string ProgramBuilder::Qualified(std::string_view name) const {
  return absl::StrCat(module_, module_.empty() ? "" : ".", name);
}

std::string ProgramBuilder::FreshName(std::string_view stem) {
  const std::string name = Qualified(stem);
  return absl::StrCat(name, "_", stem_counts_[name]++);
}

void ProgramBuilder::AddNode(std::string_view op, const std::vector<std::string>& inputs,
                             const std::vector<std::string>& outputs,
                             const std::vector<Attribute>& attributes) {
  proto::Node& node = AppendNode(program_, op, module_, inputs, outputs);
  for (const Attribute& attribute : attributes) *node.add_attributes() = attribute.message;
}

}  // namespace apcc
