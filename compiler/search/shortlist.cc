#include "compiler/search/shortlist.h"

#include <algorithm>
#include <utility>

namespace apcc::search {
namespace {

// How much faster, and how much smaller, than its forecast a candidate like no finalist may be.
constexpr double kTimeDoubt = 0.05;
constexpr double kSmallTimeDoubt = 0.5;
constexpr double kMemoryDoubt = 0.04;
constexpr double kSmallMemoryDoubt = 0.7;
// Even close neighbours differ by this much from what their forecasts say.
constexpr double kNoise = 0.02;
constexpr double kSmallNoise = 0.2;
constexpr double kBubbleDoubt = 0.04;
// The share of the limit from which on memory may have moved a cut.
constexpr double kCrowded = 0.85;
// If all finalists were slower than forecast by more than this, they had something in common.
constexpr double kWorstLuck = 0.2;
// What is like a refused candidate is probably refused too.
constexpr double kRefusalError = 1;

// A distance is about 1 for each thing that makes forecasts err differently.
double Distance(const MeshLayout* a, const MeshLayout* b) {
  if (a == b) return 0;
  double distance = 0;
  for (const auto& [from, to] : {std::pair(a, b), {b, a}}) {
    for (const MeshAxis& axis : *from) {
      double nearest = axis.size == 1 ? 0 : 0.6;
      for (const MeshAxis& other : *to) {
        const bool alike = axis.layout == nullptr || other.layout == nullptr
                               ? axis.holds_stages && other.holds_stages
                               : axis.layout->strategy == other.layout->strategy;
        if (alike) nearest = std::min(nearest, axis.size == other.size ? 0.01 : 0.15);
      }
      distance += nearest;
    }
  }
  return distance;
}

double Distance(const Settings& s, const Settings& t) {
  double distance = 0;
  auto differs = [&](bool holds, double weight) { distance += holds ? weight : 0; };
  differs((s.microbatches > 1) != (t.microbatches > 1), 0.6);
  differs(s.microbatches != t.microbatches, 0.2);
  differs(s.schedule != t.schedule, 0.6);
  differs(s.virtual_stages != t.virtual_stages, 0.2);
  differs(s.zero != t.zero, 0.5);
  differs(s.zero_within_node != t.zero_within_node, 0.3);
  differs(s.gathered_blocks != t.gathered_blocks, 0.1);
  return distance;
}

}  // namespace

const Shortlist::Correction& Shortlist::CorrectionOf(size_t candidate) {
  corrections_.resize(candidates_.size());
  Correction& correction = corrections_[candidate];
  for (; correction.findings < findings_.size(); ++correction.findings) {
    Finding& finding = findings_[correction.findings];
    const Candidate& own = candidates_[candidate];
    const Candidate& found = candidates_[finding.candidate];
    if (std::exchange(finding.last_mesh, own.mesh) != own.mesh) {
      finding.last_distance = Distance(own.mesh, found.mesh);
    }
    const double distance = finding.last_distance + Distance(own.settings, found.settings);
    const double weight = std::exp(-4 * distance) * (distance == 0 ? 100 : 1);
    correction.nearest = std::min(correction.nearest, distance);
    correction.time_weight += weight;
    correction.time_error += weight * finding.time_error;
    if (!finding.memory_error) continue;
    correction.memory_weight += weight;
    correction.memory_error += weight * *finding.memory_error;
  }
  return correction;
}

double Shortlist::MemoryRatio(size_t candidate) {
  const Correction& correction = CorrectionOf(candidate);
  if (correction.memory_weight == 0) return 1;
  double doubt = kMemoryDoubt * (1 - std::exp(-correction.nearest));
  if (problem_.IsSmall() && correction.nearest > 0) doubt = kSmallMemoryDoubt;
  return std::exp(correction.memory_error / correction.memory_weight - doubt);
}

std::optional<Pick> Shortlist::Take(std::optional<Pick> pick) {
  if (pick) taken_.emplace(pick->candidate, pick->outlook.recompute, pick->outlook.blocks);
  return pick;
}

std::optional<Pick> Shortlist::Fastest(double seconds, const Pick* beside, double memory_share) {
  const double luckiest =
      findings_.empty()
          ? 0
          : std::min(kWorstLuck, std::ranges::min(findings_, {}, &Finding::time_error).time_error);
  const double doubt = problem_.IsSmall() ? kSmallTimeDoubt : kTimeDoubt;
  const double noise = problem_.IsSmall() ? kSmallNoise : kNoise;
  std::optional<Pick> best;
  double least = HUGE_VAL;
  const double best_case = std::exp(luckiest - doubt - noise);
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (best_case * std::ranges::min(candidates_[i].forecast.seconds) >= std::min(seconds, least))
      continue;
    const double limit =
        memory_share * static_cast<double>(problem_.cluster.memory_bytes()) / MemoryRatio(i);
    const Outlook outlook = candidates_[i].forecast.Within(limit, problem_);
    if (outlook.bytes > limit || taken_.contains({i, outlook.recompute, outlook.blocks})) continue;
    const Correction& correction = CorrectionOf(i);
    const double novelty = 1 - std::exp(-correction.nearest);
    const double known = findings_.empty() ? 0 : correction.time_error / correction.time_weight;
    double hoped = outlook.seconds * std::exp(std::lerp(known, luckiest - doubt, novelty) -
                                              (novelty > 0 ? noise : 0));
    if (hoped >= std::min(seconds, least)) continue;
    if (beside != nullptr) {
      const Candidate& other = candidates_[beside->candidate];
      hoped *= 1 + doubt * std::exp(-Distance(candidates_[i].mesh, other.mesh) -
                                    Distance(candidates_[i].settings, other.settings));
    }
    if (hoped >= least) continue;
    least = hoped;
    best = {i, outlook};
  }
  return Take(best);
}

std::optional<Pick> Shortlist::Smallest() {
  std::optional<Pick> best;
  double least = HUGE_VAL;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    Outlook outlook = candidates_[i].forecast.Within(0, problem_);
    const double bytes = outlook.bytes * MemoryRatio(i);
    // It can join blocks, and so keep less than `full` does.
    const bool is_close = bytes < 1.25 * static_cast<double>(problem_.cluster.memory_bytes());
    if (!problem_.job.has_recompute() && problem_.job.has_optimizer() &&
        (is_close || problem_.IsSmall())) {
      outlook.recompute = proto::RECOMPUTE_AUTO;
    }
    if (bytes >= least || taken_.contains({i, outlook.recompute, outlook.blocks})) continue;
    least = bytes;
    best = {i, outlook};
  }
  return Take(best);
}

void Shortlist::Record(const Pick& pick, const Estimate& estimate) {
  const Forecast& forecast = candidates_[pick.candidate].forecast;
  const auto limit = static_cast<double>(problem_.cluster.memory_bytes());
  double seconds = estimate.step_seconds;
  auto bytes = static_cast<double>(estimate.peak_memory_bytes);
  // Stages that were cut unevenly to fit tell of the memory, and not of the time.
  const bool is_squeezed =
      estimate.bubble_fraction > forecast.bubble + kBubbleDoubt && bytes > kCrowded * limit;
  if (is_squeezed) {
    seconds *= (1 - estimate.bubble_fraction) / (1 - forecast.bubble);
    bytes = std::max(bytes, (1 + kMemoryDoubt) * limit);
  }
  auto error = [](double found, double forecast) {
    return found > 0 && forecast > 0 ? std::log(found / forecast) : 0;
  };
  Finding finding{pick.candidate, error(seconds, pick.outlook.seconds)};
  if (pick.outlook.recompute != proto::RECOMPUTE_AUTO) {
    finding.memory_error = error(bytes, pick.outlook.bytes);
  } else if (!estimate.fits) {
    const Outlook most = forecast.Within(0, problem_);
    finding = {pick.candidate, error(seconds, most.seconds), error(bytes, most.bytes)};
  }
  findings_.push_back(finding);
}

void Shortlist::RecordRefusal(const Pick& pick) {
  findings_.push_back({pick.candidate, kRefusalError});
}

}  // namespace apcc::search
