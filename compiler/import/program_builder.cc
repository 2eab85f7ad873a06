#include "compiler/import/program_builder.h"

#include <algorithm>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"

namespace apcc {

proto::Literal FloatLiteral(const Shape& shape, const std::vector<double>& values,
                            ElementType type) {
  proto::Literal literal;
  literal.set_type(type);
  literal.mutable_shape()->Assign(shape.begin(), shape.end());
  literal.mutable_floats()->Assign(values.begin(), values.end());
  return literal;
}

proto::Literal IntLiteral(const Shape& shape, const std::vector<int64_t>& values,
                          ElementType type) {
  proto::Literal literal;
  literal.set_type(type);
  literal.mutable_shape()->Assign(shape.begin(), shape.end());
  literal.mutable_ints()->Assign(values.begin(), values.end());
  return literal;
}

proto::TensorSource FillSource(double value) {
  proto::TensorSource source;
  source.set_fill(value);
  return source;
}

proto::TensorSource NormalSource(double stddev, double mean) {
  proto::TensorSource source;
  source.mutable_normal()->set_mean(mean);
  source.mutable_normal()->set_stddev(stddev);
  return source;
}

proto::TensorSource UniformSource(double low, double high) {
  proto::TensorSource source;
  source.mutable_uniform()->set_low(low);
  source.mutable_uniform()->set_high(high);
  return source;
}

proto::TensorSource LiteralSource(proto::Literal values) {
  proto::TensorSource source;
  *source.mutable_values() = std::move(values);
  return source;
}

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
  proto::Input& input = *program_.add_inputs();
  input.set_name(name);
  input.set_type(type);
  for (const Dim& dim : shape) input.add_shape(dim.text);
  return input.name();
}

std::string ProgramBuilder::Parameter(std::string_view name, const Shape& shape,
                                      proto::TensorSource source, ElementType type) {
  proto::Parameter& parameter = *program_.add_parameters();
  parameter.set_name(Qualified(name));
  parameter.set_type(type);
  parameter.mutable_shape()->Assign(shape.begin(), shape.end());
  *parameter.mutable_source() = std::move(source);
  return parameter.name();
}

void ProgramBuilder::Tie(std::string_view parameter, std::string_view alias) {
  auto& parameters = *program_.mutable_parameters();
  auto found = std::ranges::find_if(
      parameters, [&](const proto::Parameter& each) { return each.name() == parameter; });
  ABSL_CHECK(found != parameters.end()) << parameter << " is not a parameter";
  found->add_aliases(alias);
}

std::string ProgramBuilder::Constant(proto::Literal value) {
  proto::NamedConstant& constant = *program_.add_constants();
  constant.set_name(FreshName("constant"));
  *constant.mutable_value() = std::move(value);
  return constant.name();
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
  proto::Node& node = *program_.add_nodes();
  node.set_op(op);
  node.set_module(module_);
  node.mutable_inputs()->Assign(inputs.begin(), inputs.end());
  node.mutable_outputs()->Assign(outputs.begin(), outputs.end());
  for (const Attribute& attribute : attributes) *node.add_attributes() = attribute.message;
}

}  // namespace apcc
