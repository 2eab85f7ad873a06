// Estimates, as `compile` and `estimate` both print them.
#ifndef APCC_TOOLS_APCC_PRICING_H_
#define APCC_TOOLS_APCC_PRICING_H_

#include "absl/status/status.h"
#include "compiler/estimate/estimate.h"
#include "tools/apcc/console.h"

namespace apcc::cli {

// Also warns if the plan does not fit.
absl::Status PrintEstimate(const Estimate& estimate, bool json, Console& console);

}  // namespace apcc::cli

#endif  // APCC_TOOLS_APCC_PRICING_H_
