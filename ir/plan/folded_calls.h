// Writes the calls of a schedule without their repetitions.
#ifndef APCC_IR_PLAN_FOLDED_CALLS_H_
#define APCC_IR_PLAN_FOLDED_CALLS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace apcc::plan {

// A call's name has its micro-batch, if any, between two parts.
struct CallName {
  std::string Text() const;

  std::string before;
  std::optional<int> microbatch;
  std::string after;
};

// "3x(B0 F2)" stands for "B0 F2 B1 F3 B2 F4". "3x(F0 F1.1)+4" goes up by 4 micro-batches each time.
std::string FoldedCalls(absl::Span<const CallName> calls, std::string_view separator);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_FOLDED_CALLS_H_
