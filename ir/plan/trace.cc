#include "ir/plan/trace.h"

namespace apcc::plan {

std::vector<CallSpan> CallSpans(const RankTrace& trace) {
  std::vector<CallSpan> spans;
  for (const TraceEvent& event : trace.events) {
    if (trace.InstructionOf(event).stream != 0) continue;
    if (spans.empty() || spans.back().call != event.call) {
      spans.push_back({.call = event.call, .start = event.start});
    }
    spans.back().finish = event.finish;
  }
  return spans;
}

}  // namespace apcc::plan
