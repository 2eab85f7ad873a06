#include "compiler/check/referee.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// Relative errors that pass. A gradient gets more room, as one ReLU that rounds to the other side
// of zero changes it by a step.
constexpr double kOutputTolerance = 1e-4;
constexpr double kGradientTolerance = 0.02;
// What is left of values that cancel, in epsilons of their scale.
constexpr double kCancellation = 16;
// 16-bit floats are summed in f32, so only the terms' own rounding is left.
constexpr double kHalfCancellation = 0.25;
// A 16-bit plan may be off by this many spreads.
constexpr double kSpreads = 2;
// An element of an Adam moment that is further off than this is mostly rounding.
constexpr double kNoisyElement = 2e-3;

// Of the scale of all gradients: the oracle's own rounding leaves less of one that is zero.
constexpr double kZeroInTheory = 1e-13;

// The relative error that passes, given the one for f32. Rounding in f64 is a billion times finer,
// and its tolerances are ten thousand times.
double Tolerance(double for_f32, double epsilon, double least_epsilons) {
  return epsilon < Epsilon(proto::F32) ? for_f32 * 1e-4
                                       : std::max(for_f32, least_epsilons * epsilon);
}

// The share of their scale that is left of gradients that cancel.
double Cancellation(double epsilon) {
  return (epsilon > Epsilon(proto::F32) ? kHalfCancellation : kCancellation) * epsilon;
}

// A value may be near zero because terms cancel. Their size is unknown, so it is taken to be 1.
double ScaleOf(const HostTensor& value) {
  return std::max(Norm(value), std::sqrt(static_cast<double>(value.size())));
}

double AllowedInValue(const HostTensor& wanted, double scale, double epsilon, int64_t steps) {
  return Tolerance(kOutputTolerance, epsilon, 4) * static_cast<double>(steps) * Norm(wanted) +
         kCancellation * std::min(epsilon, Epsilon(proto::F32)) * scale;
}

struct Moment {
  std::string_view suffix;
  bool adam = false;
  // Compared by its roots, which have the gradient's scale.
  bool squared = false;
};
constexpr Moment kMoments[] = {{":momentum"}, {":exp_avg", true}, {":exp_avg_sq", true, true}};

std::optional<Difference> CompareNamed(const NamedTensors& plan, const HostTensor& oracle,
                                       const Comparison& comparison) {
  const std::string name(comparison.name);
  const auto found = plan.find(name);
  if (found != plan.end()) return Compare(found->second, oracle, comparison);
  return Difference{comparison.step, name, std::nullopt,
                    absl::StrCat("step ", comparison.step, ": the plan has no ", comparison.kind,
                                 " ", Quoted(name))};
}

// Adam divides a gradient by its own size, so where that is all rounding, as in the bias of
// attention's keys, two correct runs take unrelated steps. The moments still vouch for those
// elements' gradients.
void MarkNoisyElements(const HostTensor& plan, const HostTensor& oracle, std::vector<bool>& noisy) {
  noisy.resize(oracle.floats.size());
  for (size_t i = 0; i < noisy.size(); ++i) {
    const double wanted = oracle.floats[i];
    if (std::abs(plan.floats[i] - wanted) > kNoisyElement * std::abs(wanted)) noisy[i] = true;
  }
}

}  // namespace

double Epsilon(ElementType type) {
  if (type == proto::BF16) return 0x1p-7;
  if (type == proto::F16) return 0x1p-10;
  return type == proto::F32 ? 0x1p-23 : 0x1p-52;
}

Referee::Referee(NamedTensors start, const Options& options) : options_(options) {
  for (auto& [name, tensor] : start) weights_[name].start = std::move(tensor);
}

double Referee::Slack(const std::string& name) const {
  const bool known = options_.spreads != nullptr && options_.spreads->contains(name);
  return known ? kSpreads * options_.spreads->at(name) : 0;
}

std::optional<Difference> Referee::JudgeOutputs(int64_t step, const NamedTensors& plan,
                                                const NamedTensors& oracle) {
  for (const auto& [name, wanted] : oracle) {
    double& scale = output_scales_[name];
    scale = std::max(scale, ScaleOf(wanted));
    // The two sides' weights part a little with every step.
    const double allowed = AllowedInValue(wanted, scale, options_.epsilon, step + 1) + Slack(name);
    if (auto difference = CompareNamed(plan, wanted, {step, "output", name, allowed})) {
      return difference;
    }
  }
  return std::nullopt;
}

std::optional<Difference> Referee::JudgeValue(int64_t step, const std::string& name,
                                              const NamedTensors& plan,
                                              const NamedTensors& oracle) const {
  if (!plan.contains(name) || !oracle.contains(name)) return std::nullopt;
  // Two masks at the lowest float add up to -infinity, but not in the oracle's doubles.
  const HostTensor wanted = Rounded(oracle.at(name));
  return Compare(
      plan.at(name), wanted,
      {step, "value", name, AllowedInValue(wanted, ScaleOf(wanted), options_.epsilon, 1)});
}

Referee::GradientVerdict Referee::JudgeGradients(int64_t step,
                                                 const std::vector<std::string>& names,
                                                 const NamedTensors& plan,
                                                 const NamedTensors& oracle) const {
  double whole = 0;
  for (const auto& [name, wanted] : oracle) whole = std::hypot(whole, Norm(wanted));
  const double scale = std::max(whole, 1.0);
  GradientVerdict verdict;
  for (const std::string& name : names) {
    const HostTensor& wanted = oracle.at(name);
    const HostTensor got =
        plan.contains(name) ? plan.at(name) : HostTensor::Zeros(wanted.type, wanted.shape);
    const double norm = Norm(wanted);
    const double relative = Tolerance(kGradientTolerance, options_.epsilon, 8) * norm + Slack(name);
    const double allowed = relative + Cancellation(options_.epsilon) * scale;
    verdict.difference = Compare(got, wanted, {step, "gradient", name, allowed});
    if (verdict.difference) break;
    if (norm > kZeroInTheory * scale && Distance(got, wanted) > relative &&
        options_.epsilon >= Epsilon(proto::F32)) {
      verdict.too_small.push_back(name);
    }
  }
  return verdict;
}

std::optional<Difference> Referee::JudgeState(int64_t step, const NamedTensors& plan,
                                              const NamedTensors& oracle) {
  if (auto difference = JudgeMoments(step, plan, oracle)) return difference;
  return JudgeWeights(step, plan, oracle);
}

std::optional<Difference> Referee::JudgeMoments(int64_t step, const NamedTensors& plan,
                                                const NamedTensors& oracle) {
  const double tolerance = Tolerance(kGradientTolerance, options_.epsilon, 8);
  for (const Moment& moment : kMoments) {
    const Measure measure = {.roots = moment.squared};
    double whole = 0;
    for (const auto& [name, weight] : weights_) {
      const auto wanted = oracle.find(absl::StrCat(name, moment.suffix));
      if (wanted != oracle.end()) whole = std::hypot(whole, Norm(wanted->second, measure));
    }
    double& scale = moment_scales_[std::string(moment.suffix)];
    // If every gradient cancels, the terms' size is unknown. In f64, taking it as 1 hides nothing.
    scale = std::max({scale, whole, options_.epsilon < Epsilon(proto::F32) ? 1.0 : 0.0});

    for (auto& [name, weight] : weights_) {
      const auto found = oracle.find(absl::StrCat(name, moment.suffix));
      if (found == oracle.end()) continue;
      const auto& [state, wanted] = *found;
      // A gradient that is zero in theory is left with the rounding of the others.
      const double allowed = tolerance * Norm(wanted, measure) + Slack(state) +
                             Cancellation(options_.epsilon) * scale +
                             options_.decay_in_gradient * weight.drift;
      if (auto difference =
              CompareNamed(plan, wanted, {step, "optimizer state", state, allowed, measure})) {
        return difference;
      }
      weight.has_moments = true;
      if (moment.adam) MarkNoisyElements(plan.at(state), wanted, weight.noisy);
    }
  }
  return std::nullopt;
}

std::optional<Difference> Referee::JudgeWeights(int64_t step, const NamedTensors& plan,
                                                const NamedTensors& oracle) {
  const double tolerance = Tolerance(kGradientTolerance, options_.epsilon, 8);
  double whole = 0;
  for (auto& [name, weight] : weights_) {
    const auto wanted = oracle.find(name);
    if (wanted == oracle.end()) continue;
    weight.moved = std::max(weight.moved, Distance(wanted->second, weight.start));
    whole = std::hypot(whole, weight.moved);
  }
  const double cancellation = Cancellation(options_.epsilon) * whole;

  for (auto& [name, weight] : weights_) {
    const auto found = oracle.find(name);
    if (found == oracle.end()) continue;
    const HostTensor& wanted = found->second;
    const Measure measure = {.skip = weight.noisy.empty() ? nullptr : &weight.noisy};
    // Every step rounds the stored weight once more.
    const double storage =
        Epsilon(wanted.type) * static_cast<double>(step + 4) * Norm(wanted, measure);
    const double allowed = tolerance * weight.moved + Slack(name) + storage + cancellation;
    if (auto difference = CompareNamed(plan, wanted, {step, "weight", name, allowed, measure})) {
      return difference;
    }
    weight.drift = std::max(weight.drift, Distance(plan.at(name), wanted));
    weight.barely_moved = weight.moved > cancellation && weight.moved / 2 <= allowed;
  }
  return std::nullopt;
}

std::vector<std::string> Referee::BarelyMoved() const {
  std::vector<std::string> names;
  for (const auto& [name, weight] : weights_) {
    if (weight.barely_moved && !weight.has_moments) names.push_back(name);
  }
  return names;
}

}  // namespace apcc
