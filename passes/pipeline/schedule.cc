#include "passes/pipeline/schedule.h"

#include <algorithm>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "passes/pipeline/built_in.h"
#include "passes/pipeline/merge.h"
#include "passes/pipeline/table.h"

namespace apcc::pipeline {
namespace {

// Keeps neighbours in step even where no values pass, as before a frozen stage. A worker that ran
// ahead would make its receivers hold more micro-batches.
std::vector<Transfer> BetweenNeighbours(const Problem& problem) {
  std::vector<Transfer> links;
  for (int chunk = 1; chunk < std::ssize(problem.chunks); ++chunk) {
    links.push_back({Work::kForward, chunk - 1, chunk});
    links.push_back({Work::kBackward, chunk, chunk - 1});
  }
  return links;
}

}  // namespace

bool SplitsBackward(const proto::Pipeline& settings) {
  if (settings.table().empty()) return settings.schedule() == proto::Pipeline::ZERO_BUBBLE;
  return std::ranges::any_of(settings.table(),
                             [](const std::string& row) { return absl::StrContains(row, 'W'); });
}

absl::StatusOr<std::vector<Call>> Schedule(const Problem& problem,
                                           const proto::Pipeline& settings) {
  if (problem.chunks.empty()) return std::vector<Call>();
  if (settings.table().empty()) {
    return Merge(problem, BuiltInTable(problem, settings.schedule()), BetweenNeighbours(problem));
  }
  ABSL_ASSIGN_OR_RETURN(const Table table, ParseTable(problem, settings));
  return Merge(problem, table, {});
}

}  // namespace apcc::pipeline
