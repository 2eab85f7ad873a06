#include "commands/trace_flags.h"

#include <numeric>
#include <set>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "commands/files.h"
#include "compiler/estimate/step_trace.h"
#include "ir/plan/perfetto.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/names/names.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

// Up to this many, every rank is shown, as in a measured trace.
constexpr int64_t kFewRanks = 16;
constexpr int64_t kMostRanks = 256;

std::vector<int64_t> DefaultRanks(const StepTrace& step, std::vector<std::string>& omissions) {
  const int64_t world_size = std::ssize(step.classes().class_of_rank);
  if (world_size <= kFewRanks) {
    std::vector<int64_t> all(world_size);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::vector<int64_t> ranks = step.classes().representatives;
  const bool by_stage = std::ssize(ranks) > kFewRanks;
  if (by_stage) ranks = step.BusiestOfStages(kMostRanks);
  omissions.push_back(absl::StrCat(
      "the trace shows ", ranks.size(), " of ", world_size, " ranks: ",
      by_stage ? "the busiest of each stage" : "each other rank has the times of one of these",
      "; --trace-ranks chooses others"));
  return ranks;
}

}  // namespace

FlagGroup TraceFlags::Declare() {
  return {
      "TRACE",
      {TextFlag({"--trace", "FILE", "Write the simulated step for Perfetto, as `run` does"}, path_),
       {{"--trace-ranks", "RANKS",
         "Which ranks to trace, as in 0,8-15. Default: all of a small plan, else one of each "
         "kind"},
        Flag::Kind::kOptional,
        [this](const std::string& text) { return AddRanks(text); }}}};
}

absl::Status TraceFlags::AddRanks(const std::string& text) {
  for (const std::string_view range : absl::StrSplit(text, ',')) {
    const std::vector<std::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    auto& [first, last] = ranges_.emplace_back();
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        first > last) {
      return Invalid(Quoted(range), " is not a rank or a range of ranks; write them as in 0,8-15");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> TraceFlags::NamedRanks(int64_t world_size) const {
  std::set<int64_t> ranks;
  for (const auto& [first, last] : ranges_) {
    if (last >= world_size) {
      return Invalid("--trace-ranks names rank ", last, ", but the plan has only ",
                     Counted(world_size, "rank"));
    }
    for (int64_t rank = first; rank <= last; ++rank) ranks.insert(rank);
  }
  if (std::ssize(ranks) > kMostRanks) {
    return Invalid("--trace-ranks names ", ranks.size(), " ranks; a trace holds at most ",
                   kMostRanks);
  }
  return std::vector<int64_t>(ranks.begin(), ranks.end());
}

absl::Status TraceFlags::Write(const plan::Plan& plan, std::vector<std::string> inputs,
                               const Cluster& cluster, Console& console) const {
  if (path_.empty()) {
    return ranges_.empty() ? absl::OkStatus() : Invalid("--trace-ranks needs --trace FILE");
  }
  for (std::string& path : WeightFiles(plan)) inputs.push_back(std::move(path));
  ABSL_RETURN_IF_ERROR(CheckOutputPath(path_, inputs));
  ABSL_ASSIGN_OR_RETURN(std::vector<int64_t> ranks, NamedRanks(plan.world_size()));

  ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
  plan::PerfettoOptions options;
  if (ranks.empty()) ranks = DefaultRanks(step, options.omissions);
  ABSL_ASSIGN_OR_RETURN(
      const plan::PerfettoFile file,
      plan::ToPerfetto(
          ranks, [&](int64_t rank) { return step.EventsOf(rank); }, std::move(options)));
  ABSL_RETURN_IF_ERROR(WriteFileAtomically(path_, file.json));
  console.Notes(file.omissions);
  return absl::OkStatus();
}

}  // namespace apcc::cli
