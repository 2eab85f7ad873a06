#include "compiler/check/twins.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"

namespace apcc {
namespace {

// One alone may happen to land near the oracle.
constexpr int kTwins = 2;

// As Referee compares them, Adam's second moments by their roots.
HostTensor Measured(const std::string& name, HostTensor tensor) {
  if (!name.ends_with(":exp_avg_sq")) return tensor;
  for (double& value : tensor.floats) value = std::sqrt(value);
  return tensor;
}

}  // namespace

NamedTensors Nudged(NamedTensors tensors, double share, std::mt19937_64& random) {
  std::normal_distribution<double> normal;
  for (auto& [name, tensor] : tensors) {
    for (double& value : tensor.floats) {
      if (value != std::trunc(value)) value *= 1 + share * normal(random);
    }
  }
  return tensors;
}

absl::StatusOr<Twins> Twins::Create(const proto::Program& program, const proto::Job& job,
                                    const NamedTensors& start, double epsilon) {
  Twins twins;
  if (epsilon <= Epsilon(proto::F32)) return twins;
  twins.epsilon_ = epsilon;
  twins.start_ = start;
  for (int i = 0; i < kTwins; ++i) {
    NamedTensors nudged = Nudged(start, epsilon, twins.random_);
    ABSL_ASSIGN_OR_RETURN(Oracle oracle, Oracle::Create(program, job, nudged));
    twins.twins_.push_back({std::move(oracle), std::move(nudged)});
  }
  return twins;
}

Spreads Twins::Step(const NamedTensors& inputs, const NamedTensors& outputs,
                    const NamedTensors& state) {
  Spreads spreads;
  auto record = [&](const std::string& name, const HostTensor& twin, const HostTensor& oracle) {
    spreads[name] = std::max(spreads[name], Distance(Measured(name, twin), Measured(name, oracle)));
  };
  for (Twin& twin : twins_) {
    const absl::StatusOr<NamedTensors> own = twin.oracle.Step(Nudged(inputs, epsilon_, random_));
    // A nudge may push a computed index out of its table. Such a twin measures nothing.
    if (!own.ok()) continue;
    for (const auto& [name, tensor] : *own) record(name, tensor, outputs.at(name));
    for (auto [name, tensor] : twin.oracle.state()) {
      // The nudge itself is no error of the steps.
      for (size_t i = 0; start_.contains(name) && i < tensor.floats.size(); ++i) {
        tensor.floats[i] += start_.at(name).floats[i] - twin.start.at(name).floats[i];
      }
      record(name, tensor, state.at(name));
    }
  }
  return spreads;
}

}  // namespace apcc
