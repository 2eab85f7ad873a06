// The numbers of a training plan that a run can replace without compiling again.
#ifndef APCC_RUNTIME_HYPERPARAMETERS_H_
#define APCC_RUNTIME_HYPERPARAMETERS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "runtime/session_options.h"

namespace apcc::runtime {

// By index in Plan.tensors, the values that `given` replaces. Fails with InvalidArgument, naming
// the flag, on a number that is out of range or that the plan does not have.
absl::StatusOr<std::map<int, double>> ReplacedHyperparameters(const plan::Plan& plan,
                                                              const Hyperparameters& given);

// As flags, with every digit, or "none".
std::string Describe(const Hyperparameters& given);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_HYPERPARAMETERS_H_
