// A step in Chrome's trace event format, which Perfetto opens. Estimated and measured steps are
// written alike, so that they can be compared.
//
// A rank is a process. Each stream is a thread with a slice for each instruction, and the thread
// "schedule" has one for each call.
#ifndef APCC_IR_PLAN_PERFETTO_H_
#define APCC_IR_PLAN_PERFETTO_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/plan/trace.h"

namespace apcc::plan {

struct PerfettoOptions {
  // Or else estimated.
  bool measured = false;
  // What the caller has left out, as sentences.
  std::vector<std::string> omissions;
  // Shared equally by the ranks. Of a rank with more, the schedule is kept, then the instructions
  // of the first call of each section, then those of the earliest other calls.
  int64_t max_slices = 200'000;
};

struct PerfettoFile {
  std::string json;
  // The caller's, and what did not fit. The file lists them too.
  std::vector<std::string> omissions;
};

PerfettoFile ToPerfetto(absl::Span<const RankTrace> traces, PerfettoOptions options);
// Holds one rank's trace at a time.
absl::StatusOr<PerfettoFile> ToPerfetto(
    absl::Span<const int64_t> ranks, absl::FunctionRef<absl::StatusOr<RankTrace>(int64_t)> trace_of,
    PerfettoOptions options);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_PERFETTO_H_
