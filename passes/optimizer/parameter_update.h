// The update of one parameter, in primitives. Fusion makes one kernel of it.
#ifndef APCC_PASSES_OPTIMIZER_PARAMETER_UPDATE_H_
#define APCC_PASSES_OPTIMIZER_PARAMETER_UPDATE_H_

#include "passes/optimizer/coefficients.h"
#include "passes/optimizer/gradient_norm.h"
#include "proto/job.pb.h"

namespace apcc {

// Creates the parameter's optimizer state, and assigns both.
void BuildParameterUpdate(Builder& b, const proto::Optimizer& settings, GradientOp op,
                          const Coefficients& coefficients, const Verdict& verdict);

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_PARAMETER_UPDATE_H_
