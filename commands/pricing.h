// Estimates, as `compile` and `estimate` both print them.
#ifndef APCC_COMMANDS_PRICING_H_
#define APCC_COMMANDS_PRICING_H_

#include "absl/status/status.h"
#include "commands/console.h"
#include "compiler/estimate/communication.h"
#include "compiler/estimate/estimate.h"
#include "compiler/search/search.h"

namespace apcc::cli {

// For a command that prints no estimate.
absl::Status WarnIfTooLarge(const plan::Plan& plan, Console& console);

// With what its memory holds. Also warns if the plan does not fit, and says what would help.
absl::Status PrintEstimate(const plan::Plan& plan, const Cluster& cluster, const Estimate& estimate,
                           bool json, Console& console,
                           const Communication* communication = nullptr,
                           const SearchResult* search = nullptr);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_PRICING_H_
