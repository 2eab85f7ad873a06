#include "compiler/import/program_parts.h"

#include <utility>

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

proto::Input& AppendInput(proto::Program& program, std::string_view name, ElementType type) {
  proto::Input& input = *program.add_inputs();
  input.set_name(name);
  input.set_type(type);
  return input;
}

proto::Parameter& AppendParameter(proto::Program& program, std::string_view name, ElementType type,
                                  absl::Span<const int64_t> shape, proto::TensorSource source) {
  proto::Parameter& parameter = *program.add_parameters();
  parameter.set_name(name);
  parameter.set_type(type);
  parameter.mutable_shape()->Assign(shape.begin(), shape.end());
  *parameter.mutable_source() = std::move(source);
  return parameter;
}

proto::NamedConstant& AppendConstant(proto::Program& program, std::string_view name,
                                     proto::Literal value) {
  proto::NamedConstant& constant = *program.add_constants();
  constant.set_name(name);
  *constant.mutable_value() = std::move(value);
  return constant;
}

proto::Node& AppendNode(proto::Program& program, std::string_view op, std::string_view module,
                        const std::vector<std::string>& inputs,
                        const std::vector<std::string>& outputs) {
  proto::Node& node = *program.add_nodes();
  node.set_op(op);
  node.set_module(module);
  node.mutable_inputs()->Assign(inputs.begin(), inputs.end());
  node.mutable_outputs()->Assign(outputs.begin(), outputs.end());
  return node;
}

bool AppendAlias(proto::Program& program, std::string_view parameter, std::string_view alias) {
  for (proto::Parameter& each : *program.mutable_parameters()) {
    if (each.name() != parameter) continue;
    each.add_aliases(alias);
    return true;
  }
  return false;
}

}  // namespace apcc
