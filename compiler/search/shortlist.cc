#include "compiler/search/shortlist.h"

#include <algorithm>
#include <cmath>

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
// So that the rounding of logarithms rules nothing out.
constexpr double kSlack = 1e-9;

}  // namespace

void Shortlist::Update() {
  corrections_.Update();
  for (size_t i = floors_.size(); i < candidates_.size(); ++i) {
    const Forecast& forecast = candidates_[i].forecast;
    floors_.push_back({std::log(std::ranges::min(forecast.seconds)) - kSlack,
                       std::log(std::ranges::min(forecast.bytes)) - kSlack});
  }
}

double Shortlist::MemoryError(const Correction& correction) const {
  if (correction.memory_weight == 0) return 0;
  const double doubt = problem_.IsSmall() && correction.nearest > 0
                           ? kSmallMemoryDoubt
                           : kMemoryDoubt * correction.novelty;
  return correction.memory_error / correction.memory_weight - doubt;
}

void Shortlist::Add(const Finding& finding) {
  corrections_.Add(finding);
  least_time_error_ = std::min(least_time_error_.value_or(kWorstLuck), finding.time_error);
}

std::optional<Pick> Shortlist::Take(std::optional<Pick> pick) {
  if (pick) taken_.emplace(pick->candidate, pick->outlook.recompute, pick->outlook.blocks);
  return pick;
}

std::optional<Pick> Shortlist::Fastest(double seconds, const Pick* beside, double memory_share) {
  Update();
  const double luckiest = least_time_error_.value_or(0);
  const double doubt = problem_.IsSmall() ? kSmallTimeDoubt : kTimeDoubt;
  const double noise = problem_.IsSmall() ? kSmallNoise : kNoise;
  const double memory = memory_share * static_cast<double>(problem_.cluster.memory_bytes());
  const double log_memory = std::log(memory);
  std::optional<Pick> best;
  double least = HUGE_VAL;
  double log_to_beat = std::log(seconds);
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (floors_[i].seconds + luckiest - doubt - noise >= log_to_beat) continue;
    const Correction& correction = corrections_.Of(i);
    const double memory_error = MemoryError(correction);
    if (floors_[i].bytes + memory_error > log_memory) continue;
    const double known = least_time_error_ ? correction.time_error / correction.time_weight : 0;
    const double time_error = std::lerp(known, luckiest - doubt, correction.novelty) -
                              (correction.novelty > 0 ? noise : 0);
    if (floors_[i].seconds + time_error >= log_to_beat) continue;

    const double limit = memory / std::exp(memory_error);
    const Outlook outlook = candidates_[i].forecast.Within(limit, problem_);
    if (outlook.bytes > limit || taken_.contains({i, outlook.recompute, outlook.blocks})) continue;
    double hoped = outlook.seconds * std::exp(time_error);
    if (hoped >= std::min(seconds, least)) continue;
    if (beside != nullptr)
      hoped *= 1 + doubt * std::exp(-corrections_.Distance(i, beside->candidate));
    if (hoped >= least) continue;
    least = hoped;
    log_to_beat = std::log(std::min(seconds, least));
    best = {i, outlook};
  }
  return Take(best);
}

std::optional<Pick> Shortlist::Smallest() {
  Update();
  std::optional<Pick> best;
  double least = HUGE_VAL;
  double log_least = HUGE_VAL;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    const double memory_error = MemoryError(corrections_.Of(i));
    if (floors_[i].bytes + memory_error >= log_least) continue;
    Outlook outlook = candidates_[i].forecast.Within(0, problem_);
    const double bytes = outlook.bytes * std::exp(memory_error);
    // It can join blocks, and so keep less than `full` does.
    const bool is_close = bytes < 1.25 * static_cast<double>(problem_.cluster.memory_bytes());
    if (!problem_.job.has_recompute() && problem_.job.has_optimizer() &&
        (is_close || problem_.IsSmall())) {
      outlook.recompute = proto::RECOMPUTE_AUTO;
    }
    if (bytes >= least || taken_.contains({i, outlook.recompute, outlook.blocks})) continue;
    least = bytes;
    log_least = std::log(least);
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
  Add(finding);
}

void Shortlist::RecordRefusal(const Pick& pick) { Add({pick.candidate, kRefusalError}); }

}  // namespace apcc::search
