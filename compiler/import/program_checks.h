// What a Program must satisfy to be lowered, and how messages name its nodes and its opset.
#ifndef APCC_COMPILER_IMPORT_PROGRAM_CHECKS_H_
#define APCC_COMPILER_IMPORT_PROGRAM_CHECKS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "compiler/import/custom_operators.h"
#include "proto/program.pb.h"

namespace apcc {

// Empty if it has none.
std::string FirstOutput(const proto::Node& node);
// Its own name, or else its first output's.
std::string NodeName(const proto::Node& node);
// "'fc' in h.0.mlp".
std::string DescribeNode(const proto::Node& node);

int OpsetOf(const proto::Program& program);
std::string OpsetAdvice();

// Names all the operators that apcc lacks, in one message.
absl::Status CheckSupported(const proto::Program& program, const CustomOperators& custom);
// `signature` is as Operator::inputs.
absl::Status CheckInputs(std::string_view signature, const proto::Node& node,
                         ArrayRef<Value> inputs);
absl::Status CheckSource(const proto::Parameter& parameter);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_PROGRAM_CHECKS_H_
