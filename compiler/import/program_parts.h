// Makes the parts of a Program, under the names that it is given. ProgramBuilder and the API's
// ModelBuilder both stand on this, and differ in how they name things and report faults.
#ifndef APCC_COMPILER_IMPORT_PROGRAM_PARTS_H_
#define APCC_COMPILER_IMPORT_PROGRAM_PARTS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "proto/program.pb.h"

namespace apcc {

// Row-major values, or a single one that fills the tensor.
proto::Literal FloatLiteral(const Shape& shape, const std::vector<double>& values,
                            ElementType type = proto::F32);
proto::Literal IntLiteral(const Shape& shape, const std::vector<int64_t>& values,
                          ElementType type = proto::I64);

proto::TensorSource FillSource(double value);
proto::TensorSource NormalSource(double stddev, double mean = 0);
proto::TensorSource UniformSource(double low, double high);
proto::TensorSource LiteralSource(proto::Literal values);

// The caller adds its shape.
proto::Input& AppendInput(proto::Program& program, std::string_view name, ElementType type);
proto::Parameter& AppendParameter(proto::Program& program, std::string_view name, ElementType type,
                                  absl::Span<const int64_t> shape, proto::TensorSource source);
proto::NamedConstant& AppendConstant(proto::Program& program, std::string_view name,
                                     proto::Literal value);
// The caller adds its attributes.
proto::Node& AppendNode(proto::Program& program, std::string_view op, std::string_view module,
                        const std::vector<std::string>& inputs,
                        const std::vector<std::string>& outputs);
// False if there is no such parameter.
[[nodiscard]] bool AppendAlias(proto::Program& program, std::string_view parameter,
                               std::string_view alias);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_PROGRAM_PARTS_H_
