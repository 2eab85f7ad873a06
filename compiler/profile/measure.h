// Runs a plan, and times each of its instructions.
#ifndef APCC_COMPILER_PROFILE_MEASURE_H_
#define APCC_COMPILER_PROFILE_MEASURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/profile/profile.h"
#include "runtime/session_options.h"

namespace apcc::profile {

struct MeasureOptions {
  // After one that warms up.
  int64_t steps = 5;
  // Default: random inputs, as `check` makes them.
  std::vector<std::string> data_paths;
  runtime::SessionOptions session;
};

// Adds what the user should know to `warnings`.
absl::StatusOr<Measurement> Measure(const proto::Program& program, const proto::Job& job,
                                    const plan::Plan& plan, const MeasureOptions& options,
                                    std::vector<std::string>& warnings);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_MEASURE_H_
