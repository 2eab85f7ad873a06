// Decides whether a plan's results are the oracle's up to rounding.
//
// Tolerances bound the norm of a tensor's error, since single elements cancel. A weight is judged
// against how far it has moved, not its size: a step changes it so little that a missing gradient
// would otherwise pass.
#ifndef APCC_COMPILER_CHECK_REFEREE_H_
#define APCC_COMPILER_CHECK_REFEREE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/check/difference.h"

namespace apcc {

// The machine epsilon of a float type, and that of f64 for any other.
double Epsilon(ElementType type);

// By name, how far rounding to 16 bits was measured to move outputs, gradients and state.
using Spreads = std::map<std::string, double>;

// Remembers earlier steps, so call it for each in turn.
class Referee {
 public:
  struct Options {
    // The machine epsilon of the coarsest type that the plan computes in.
    double epsilon = Epsilon(proto::F32);
    // The share of a weight that the optimizer adds to its gradient.
    double decay_in_gradient = 0;
    // Those of the step that is being judged. They outlive the referee.
    const Spreads* spreads = nullptr;
  };

  struct GradientVerdict {
    std::optional<Difference> difference;
    // Gradients before it that are well off, and pass only because terms that cancel could leave
    // as much. Those that are zero in theory are not among them.
    std::vector<std::string> too_small;
  };

  // `start` holds the parameters and buffers before the first step.
  Referee(NamedTensors start, const Options& options);

  std::optional<Difference> JudgeOutputs(int64_t step, const NamedTensors& plan,
                                         const NamedTensors& oracle);
  // Both hold the weights, and the optimizer's state under names such as "WEIGHT:exp_avg".
  std::optional<Difference> JudgeState(int64_t step, const NamedTensors& plan,
                                       const NamedTensors& oracle);

  // These two are for sides that have started the step from the same weights. A value that either
  // side lacks passes, and a gradient that the plan lacks is zero. `oracle` holds all gradients.
  std::optional<Difference> JudgeValue(int64_t step, const std::string& name,
                                       const NamedTensors& plan, const NamedTensors& oracle) const;
  GradientVerdict JudgeGradients(int64_t step, const std::vector<std::string>& names,
                                 const NamedTensors& plan, const NamedTensors& oracle) const;

  // Weights without optimizer state that moved so little that rounding would hide a halved update.
  std::vector<std::string> BarelyMoved() const;

 private:
  struct Weight {
    HostTensor start;
    // The furthest that the oracle's has been from the start, and the plan's from the oracle's.
    double moved = 0;
    double drift = 0;
    // Elements whose gradient has been mostly rounding. Empty unless the optimizer is an Adam.
    std::vector<bool> noisy;
    bool has_moments = false;
    bool barely_moved = false;
  };

  // What passes on top of the tolerance, because of the tensor's spread.
  double Slack(const std::string& name) const;
  std::optional<Difference> JudgeMoments(int64_t step, const NamedTensors& plan,
                                         const NamedTensors& oracle);
  std::optional<Difference> JudgeWeights(int64_t step, const NamedTensors& plan,
                                         const NamedTensors& oracle);

  Options options_;
  std::map<std::string, Weight> weights_;
  // The largest norm so far of each output, and of each kind of moment over the whole model.
  std::map<std::string, double> output_scales_;
  std::map<std::string, double> moment_scales_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_CHECK_REFEREE_H_
