// Compares gradients, which a plan gives only if its job asks for them.
#ifndef APCC_COMPILER_CHECK_GRADIENTS_H_
#define APCC_COMPILER_CHECK_GRADIENTS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/check/referee.h"
#include "compiler/check/replay.h"

namespace apcc {

// Whether an output is a "NAME:gradient".
bool IsGradient(std::string_view output);
// Moves those out of `outputs`.
NamedTensors TakeGradients(NamedTensors& outputs);

// Runs `plan`, which is the replay's, and finds the first gradient in backward order that is not
// the oracle's. One that is so small that rounding could hide a fault is compared again, with both
// sides in f64; if that cannot be done, `warnings` says so.
absl::StatusOr<std::optional<Difference>> CompareGradients(const Replay& replay,
                                                           const plan::Plan& plan,
                                                           const NamedTensors& oracle,
                                                           const Spreads& spreads,
                                                           std::vector<std::string>& warnings);

}  // namespace apcc

#endif  // APCC_COMPILER_CHECK_GRADIENTS_H_
