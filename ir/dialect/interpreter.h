// Evaluates the global program at full precision, for the oracle and for values that an importer
// needs at compile time.
#ifndef APCC_IR_DIALECT_INTERPRETER_H_
#define APCC_IR_DIALECT_INTERPRETER_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "ir/dialect/ops.h"

namespace apcc {

using HostTensors = std::map<std::string, HostTensor>;

// Runs one step, updates `state`, and returns the outputs. A state that `state` lacks starts from
// its fill. Shardings are ignored.
absl::StatusOr<HostTensors> Interpret(ProgramOp program, const HostTensors& inputs,
                                      HostTensors& state);

// The value of `value`. Fails with InvalidArgument, naming it, if that depends on an input or a
// state, or passes through a tensor too large to hold.
absl::StatusOr<HostTensor> EvaluateConstant(Value value);

}  // namespace apcc

#endif  // APCC_IR_DIALECT_INTERPRETER_H_
