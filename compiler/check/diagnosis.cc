#include "compiler/check/diagnosis.h"

#include <cmath>
#include <random>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/check/gradients.h"
#include "compiler/check/inner_values.h"
#include "compiler/check/referee.h"
#include "compiler/check/twins.h"
#include "compiler/oracle.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// Each is tried in both directions, of which one moves a near tie the right way.
constexpr int kNudges = 2;
// What a plan's rounding adds up to, in epsilons. 16-bit floats are summed in f32, and get 1.
constexpr double kNudgeEpsilons = 8;
// Of a difference that earlier steps explain, less than this share is left without them.
constexpr double kShareLeftByDrift = 0.1;

double ElementAt(const HostTensor& tensor, const Shape& index) {
  int64_t flat = 0;
  for (size_t d = 0; d < index.size(); ++d) flat = flat * tensor.shape[d] + index[d];
  return tensor.AsDouble(flat);
}

// If a change of the size of rounding moves the oracle about as far as the plan is off, the model
// is discontinuous or ill-conditioned there, and no plan could do better. `difference` is in a
// named value or a gradient.
absl::Status ExplainByRounding(const Replay& replay, double epsilon, Difference& difference) {
  if (!difference.element) return absl::OkStatus();
  const auto& [index, plan, oracle] = *difference.element;
  proto::Job job = replay.job;
  if (!IsGradient(difference.name)) job.add_keep_outputs(difference.name);
  const double share = epsilon > Epsilon(proto::F32) ? epsilon : kNudgeEpsilons * epsilon;
  for (int attempt = 0; attempt < 2 * kNudges; ++attempt) {
    std::mt19937_64 random(attempt / 2);
    const double signed_share = attempt % 2 == 0 ? share : -share;
    const NamedTensors state = Nudged(replay.state, signed_share, random);
    const NamedTensors inputs = Nudged(replay.inputs, signed_share, random);
    const Replay nudged{replay.program, job, replay.options, replay.step, state, inputs};
    ABSL_ASSIGN_OR_RETURN(const NamedTensors outputs, nudged.RunOracle());
    const double moved = ElementAt(outputs.at(difference.name), index);
    if (std::abs(moved - oracle) >= std::abs(plan - oracle) / 2) {
      difference.rounding = true;
      absl::StrAppendFormat(
          &difference.message,
          "\nRounding can explain it: with weights and inputs changed by a share of %.0e, the "
          "oracle itself has %.9g there. The cause is a near tie, as in a top-k, a maximum or a "
          "comparison, or terms that cancel. Try another --seed or other --data.",
          share, moved);
      break;
    }
  }
  return absl::OkStatus();
}

// Earlier steps have left the two sides slightly apart. If the oracle, from where the plan stood,
// arrives where the plan did, this step only magnified that. Returns whether it does.
absl::StatusOr<bool> ExplainByDrift(const Replay& replay, const NamedTensors& plan_state,
                                    Difference& difference) {
  if (plan_state.empty() || !difference.element) return false;
  NamedTensors state = replay.state;
  for (const auto& [name, tensor] : plan_state) state[name] = tensor;
  ABSL_ASSIGN_OR_RETURN(Oracle oracle,
                        Oracle::Create(replay.program, replay.job, std::move(state)));
  ABSL_ASSIGN_OR_RETURN(const NamedTensors outputs, oracle.Step(replay.inputs));
  const NamedTensors& holder = outputs.contains(difference.name) ? outputs : oracle.state();
  const Difference::Element& element = *difference.element;
  const double moved = ElementAt(holder.at(difference.name), element.index);
  difference.rounding =
      std::abs(moved - element.plan) < kShareLeftByDrift * std::abs(element.oracle - element.plan);
  if (!difference.rounding) return false;
  absl::StrAppendFormat(
      &difference.message,
      "\nRounding can explain it: from the plan's own weights, the oracle has %.9g there. So this "
      "step magnified the small differences of earlier ones, as a near tie in a top-k, a maximum "
      "or a comparison does. Try fewer --steps, a lower --lr or another --seed.",
      moved);
  return true;
}

std::string VanishingText(const std::string& cure) {
  if (cure.empty()) return "\nThe difference vanishes when the step is compiled and run again.";
  return absl::StrCat("\nThe difference vanishes once inner values up to ", Quoted(cure),
                      " are kept as outputs, so look at what is fused or simplified round it.");
}

// `first` starts as the earliest of the findings.
absl::Status Deepen(const Replay& replay, const Findings& findings, Difference& first) {
  const bool is_state = !findings.output && !findings.gradient;
  ABSL_ASSIGN_OR_RETURN(InnerSearch search, SearchInnerValues(replay, is_state ? "" : first.name));
  if (search.first) {
    first = *std::move(search.first);
    return ExplainByRounding(replay, findings.epsilon, first);
  }
  if (IsGradient(first.name)) {
    absl::StrAppend(&first.message,
                    "\nThe forward pass agrees, and in backward order this is the first gradient "
                    "that differs.");
  } else {
    ABSL_ASSIGN_OR_RETURN(const bool drifted, ExplainByDrift(replay, findings.plan_state, first));
    if (drifted) return absl::OkStatus();
  }
  if (is_state) {
    absl::StrAppend(&first.message,
                    "\nNo inner value or gradient differs in plans that keep them, so the fault is "
                    "in the update, or vanishes when they are kept.");
    return absl::OkStatus();
  }
  if (search.cured_by) absl::StrAppend(&first.message, VanishingText(*search.cured_by));
  return ExplainByRounding(replay, findings.epsilon, first);
}

}  // namespace

void Diagnose(const Replay& replay, const Findings& findings, CheckReport& report) {
  const std::optional<Difference>& symptom = findings.output ? findings.output : findings.state;
  Difference& first = report.difference.emplace(
      (findings.output || !findings.gradient ? symptom : findings.gradient).value_or(Difference{}));
  if (const absl::Status status = Deepen(replay, findings, first); !status.ok()) {
    absl::StrAppend(&first.message, "\nThe search for its cause failed: ", status.message());
  }
  if (!symptom || symptom->name == first.name) return;
  report.symptom = symptom;
  absl::StrAppend(&first.message, "\nIt shows in ", symptom->message);
}

}  // namespace apcc
