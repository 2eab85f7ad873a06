#include "compiler/profile/trace_summary.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "passes/recompute/reset_points.h"

namespace apcc::profile {
namespace {

// For each of the `forward` rows: what earlier ones have produced, and it or a later one reads.
std::vector<int64_t> BytesEntering(const TracedModel& model, const MemoryTrace& trace,
                                   absl::Span<const int> forward) {
  auto call_at = [&](size_t i) -> const ModuleCall& {
    return model.calls[trace.rows[forward[i]].call];
  };
  std::vector<size_t> last_reads(model.facts.values.size());
  for (size_t i = 0; i < forward.size(); ++i) {
    for (const int value : call_at(i).operands) last_reads[value] = i;
  }
  std::vector<int64_t> bytes(forward.size() + 1);
  for (size_t i = 0; i < forward.size(); ++i) {
    for (const int value : call_at(i).results) {
      // What no row reads goes on through views, or to another stage.
      const size_t end = std::min(std::max(last_reads[value], i + 1) + 1, forward.size());
      bytes[i + 1] += model.layouts.LocalBytes(value, trace.rank);
      bytes[end] -= model.layouts.LocalBytes(value, trace.rank);
    }
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  bytes.pop_back();
  return bytes;
}

void SuggestResetPoints(const TracedModel& model, absl::Span<const int> forward,
                        MemoryTrace& trace) {
  std::vector<int64_t> produced;
  for (const int row : forward) produced.push_back(trace.rows[row].produced_bytes);
  const std::vector<int64_t> entering = BytesEntering(model, trace, forward);
  const ResetPoints placed = PlaceBestResetPoints(produced, entering);
  trace.reset_bytes = placed.largest_segment;
  for (const int point : placed.points) {
    trace.reset_points.push_back(forward[point]);
    trace.reset_bytes += entering[point];
  }
  if (trace.reset_bytes == trace.activation_bytes + trace.between_leaves_bytes) {
    trace.reset_points.clear();
  }
}

}  // namespace

void Summarize(const TracedModel& model, int top_producers, MemoryTrace& trace) {
  std::vector<int> forward;
  for (int i = 0; i < std::ssize(trace.rows); ++i) {
    const MemoryTrace::Row& row = trace.rows[i];
    if (row.pass != MemoryTrace::Pass::kForward) {
      trace.gathered_backward_bytes += row.gathered_bytes;
      continue;
    }
    forward.push_back(i);
    trace.gathered_forward_bytes += row.gathered_bytes;
    (row.is_leaf ? trace.activation_bytes : trace.between_leaves_bytes) += row.produced_bytes;
  }
  if (model.plan.message().has_loss()) SuggestResetPoints(model, forward, trace);
  std::ranges::stable_sort(forward, std::greater(),
                           [&](int row) { return trace.rows[row].produced_bytes; });
  forward.resize(std::min<size_t>(forward.size(), top_producers));
  trace.top_producers = std::move(forward);
}

}  // namespace apcc::profile
