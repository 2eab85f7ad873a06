#include "compiler/check/gradients.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/check/plan_run.h"
#include "compiler/check/referee.h"
#include "compiler/check/widen.h"
#include "support/names/names.h"

namespace apcc {
namespace {

constexpr std::string_view kSuffix = ":gradient";

// A gradient is complete once the backward pass has reached the parameter's first use.
std::vector<std::string> InBackwardOrder(const proto::Program& program,
                                         const NamedTensors& gradients) {
  absl::flat_hash_map<std::string_view, std::string_view> first_names;
  for (const proto::Parameter& parameter : program.parameters()) {
    for (const std::string& alias : parameter.aliases()) first_names[alias] = parameter.name();
  }
  absl::flat_hash_map<std::string, int> first_uses;
  for (int i = 0; i < program.nodes_size(); ++i) {
    for (const std::string_view input : program.nodes(i).inputs()) {
      first_uses.try_emplace(
          absl::StrCat(first_names.contains(input) ? first_names[input] : input, kSuffix), i);
    }
  }
  std::vector<std::string> names;
  names.reserve(gradients.size());
  for (const auto& [name, gradient] : gradients) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(),
                           [&](const std::string& name) { return first_uses[name]; });
  return names;
}

absl::StatusOr<Referee::GradientVerdict> Judge(const Replay& replay, const plan::Plan& plan,
                                               const NamedTensors& oracle, const Spreads& spreads) {
  ABSL_ASSIGN_OR_RETURN(const NamedTensors outputs, replay.RunPlan(plan));
  return Referee({}, {.epsilon = EpsilonOf(plan), .spreads = &spreads})
      .JudgeGradients(replay.step, InBackwardOrder(replay.program, oracle), outputs, oracle);
}

absl::StatusOr<Referee::GradientVerdict> JudgeInF64(const Replay& replay) {
  ABSL_ASSIGN_OR_RETURN(const proto::Program program, Widened(replay.program));
  const NamedTensors state = Widened(replay.state);
  const NamedTensors inputs = Widened(replay.inputs);
  CheckOptions options = replay.options;
  options.session.weights_path.clear();
  options.session.later_weights_paths.clear();
  options.session.weight_renamings.clear();
  const Replay wide{program, replay.job, options, replay.step, state, inputs};
  ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, wide.CompilePlan());
  ABSL_ASSIGN_OR_RETURN(NamedTensors outputs, wide.RunOracle());
  return Judge(wide, plan, TakeGradients(outputs), {});
}

}  // namespace

bool IsGradient(std::string_view output) { return output.ends_with(kSuffix); }

NamedTensors TakeGradients(NamedTensors& outputs) {
  NamedTensors gradients;
  for (auto next = outputs.begin(); next != outputs.end();) {
    const auto output = next++;
    if (IsGradient(output->first)) gradients.insert(outputs.extract(output));
  }
  return gradients;
}

absl::StatusOr<std::optional<Difference>> CompareGradients(const Replay& replay,
                                                           const plan::Plan& plan,
                                                           const NamedTensors& oracle,
                                                           const Spreads& spreads,
                                                           std::vector<std::string>& warnings) {
  ABSL_ASSIGN_OR_RETURN(Referee::GradientVerdict verdict, Judge(replay, plan, oracle, spreads));
  if (verdict.difference || verdict.too_small.empty()) return std::move(verdict.difference);

  absl::StatusOr<Referee::GradientVerdict> wide = JudgeInF64(replay);
  if (wide.ok() && wide->difference) {
    absl::StrAppend(&wide->difference->message,
                    "\nIt is so small that it was compared with both sides in f64.");
    return std::move(wide->difference);
  }
  if (!wide.ok() || !wide->too_small.empty()) {
    const std::string warning = absl::StrCat(
        "rounding could hide a fault in ", Quoted((wide.ok() ? *wide : verdict).too_small.front()),
        ", so small is it, and the model cannot be run wholly in f64");
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }
  return std::nullopt;
}

}  // namespace apcc
