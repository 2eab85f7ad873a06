#include "compiler/search/reasons.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/estimate/report.h"
#include "compiler/search/describe_job.h"
#include "support/quantity_text.h"

namespace apcc::search {
namespace {

constexpr size_t kMostAlternatives = 5;

double WaitingSeconds(const Estimate& estimate) {
  return estimate.step_seconds - estimate.compute_seconds - estimate.exposed_communication_seconds;
}

std::string WhyItLost(const Finalist& loser, const Finalist& winner) {
  const Estimate& lost = loser.estimate;
  const Estimate& won = winner.estimate;
  if (!lost.fits) {
    return absl::StrCat("needs ", FormatBytes(lost.excess_bytes), " more than a device has");
  }
  if (lost.step_seconds <= won.step_seconds) return "about as fast, and no simpler";
  const bool recomputes = loser.job.recompute() != proto::RECOMPUTE_NONE &&
                          loser.job.recompute() != winner.job.recompute();
  const std::array<std::pair<double, const char*>, 3> causes = {
      {{lost.compute_seconds - won.compute_seconds,
        recomputes ? "in kernels, with other recomputation" : "in kernels"},
       {lost.exposed_communication_seconds - won.exposed_communication_seconds,
        "in communication that nothing hides"},
       {WaitingSeconds(lost) - WaitingSeconds(won), "waiting for other ranks"}}};
  const auto [seconds, where] =
      std::ranges::max(causes, {}, [](const auto& cause) { return cause.first; });
  return absl::StrFormat("%.1f%% slower: %s more %s",
                         100 * (lost.step_seconds / won.step_seconds - 1), FormatSeconds(seconds),
                         where);
}

}  // namespace

std::vector<Alternative> ExplainAlternatives(const std::vector<Finalist>& finalists) {
  if (finalists.empty()) return {};
  const Finalist& winner = finalists.front();
  // One that would have won but for its memory says most about the limit.
  const auto too_large = std::ranges::find_if(finalists, [&](const Finalist& each) {
    return !each.estimate.fits && winner.estimate.fits &&
           each.estimate.step_seconds < winner.estimate.step_seconds;
  });
  std::set<std::string> seen = {DescribeJob(winner.job)};
  std::vector<Alternative> alternatives;
  for (auto each = finalists.begin(); each != finalists.end(); ++each) {
    const size_t reserved = too_large != finalists.end() && each < too_large ? 1 : 0;
    if (alternatives.size() + reserved >= kMostAlternatives ||
        !seen.insert(DescribeJob(each->job)).second)
      continue;
    const Estimate& estimate = each->estimate;
    alternatives.push_back({DescribeJob(each->job), estimate.step_seconds,
                            estimate.peak_memory_bytes, estimate.fits, WhyItLost(*each, winner)});
  }
  return alternatives;
}

}  // namespace apcc::search
