#include "compiler/check/check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/check/batches.h"
#include "compiler/check/diagnosis.h"
#include "compiler/check/gradients.h"
#include "compiler/check/plan_run.h"
#include "compiler/check/referee.h"
#include "compiler/check/replay.h"
#include "compiler/check/twins.h"
#include "compiler/oracle.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

constexpr int64_t kTrainingSteps = 3;

Referee::Options RefereeOptions(const proto::Job& job, const plan::Plan& plan,
                                const Spreads& spreads) {
  Referee::Options options{.epsilon = EpsilonOf(plan), .spreads = &spreads};
  if (job.optimizer().kind() == proto::Optimizer::ADAM) {
    options.decay_in_gradient = job.optimizer().weight_decay();
  }
  return options;
}

absl::StatusOr<Oracle> CreateOracle(const proto::Program& program, const proto::Job& job,
                                    NamedTensors weights, uint64_t seed) {
  weights["random:seed"] = {.type = proto::I64, .ints = {static_cast<int64_t>(seed)}};
  return Oracle::Create(program, job, std::move(weights));
}

// Both sides of a check, and what has come of it so far.
struct Contest {
  const proto::Program& program;
  // If it trains, it gives the gradients as outputs.
  const proto::Job& job;
  const plan::Plan& plan;
  const CheckOptions& options;
  Batches batches;
  PlanRun run;
  Oracle oracle;
  Twins twins;
  // Of the latest step.
  Spreads& spreads;
  Referee referee;
  // The plan of `job`, once there is one.
  std::optional<plan::Plan> gradient_plan;
  CheckReport report;
  // The first output in which the oracle itself had NaN.
  std::string undefined_output;
  // After the latest step.
  NamedTensors plan_state;

  absl::Status Step(int64_t step) {
    const NamedTensors before = oracle.state();
    NamedTensors inputs = batches.At(step);
    absl::StatusOr<NamedTensors> expected = oracle.Step(inputs);
    // The model may compute its indices, so that made-up ones overshoot.
    SyntheticInputs* synthetic = batches.synthetic();
    while (absl::IsOutOfRange(expected.status()) && synthetic != nullptr && synthetic->Narrow()) {
      ABSL_ASSIGN_OR_RETURN(oracle, Oracle::Create(program, job, before));
      inputs = batches.At(step);
      expected = oracle.Step(inputs);
    }
    ABSL_RETURN_IF_ERROR(expected.status());
    spreads = twins.Step(inputs, *expected, oracle.state());
    const NamedTensors gradients = job.has_optimizer() ? TakeGradients(*expected) : NamedTensors();
    ABSL_ASSIGN_OR_RETURN(report.outputs, run.Step(inputs));
    Record(step, *expected);
    if (options.on_step) options.on_step(report.steps.back());

    const Replay replay{program, job, options, step, before, inputs};
    Findings findings{EpsilonOf(plan), std::exchange(plan_state, {}),
                      referee.JudgeOutputs(step, report.outputs, *expected)};
    if (!findings.output) {
      ABSL_ASSIGN_OR_RETURN(findings.state, JudgeState(step));
      ABSL_ASSIGN_OR_RETURN(findings.gradient, JudgeGradients(replay, gradients));
    }
    if (findings.any()) Diagnose(replay, findings, report);
    return absl::OkStatus();
  }

  void Record(int64_t step, const NamedTensors& expected) {
    CheckedStep& checked = report.steps.emplace_back(CheckedStep{step});
    for (const auto& [name, tensor] : expected) {
      const bool has_nan =
          std::ranges::any_of(tensor.floats, [](double x) { return std::isnan(x); });
      if (has_nan && undefined_output.empty()) undefined_output = name;
    }
    if (!plan.message().has_loss()) return;
    const std::string loss(plan.message().tensors(plan.message().loss()).name());
    if (!expected.contains(loss)) return;
    checked.losses = {report.outputs.at(loss).AsDouble(0), expected.at(loss).AsDouble(0)};
  }

  absl::StatusOr<std::optional<Difference>> JudgeState(int64_t step) {
    if (const absl::Status replicas = run.session().CheckReplicas(); !replicas.ok()) {
      return Difference{.step = step,
                        .message = absl::StrCat("step ", step, ": ", replicas.message())};
    }
    ABSL_ASSIGN_OR_RETURN(plan_state, run.Read({proto::Tensor::PARAMETER, proto::Tensor::BUFFER,
                                                proto::Tensor::OPTIMIZER_STATE}));
    return referee.JudgeState(step, plan_state, oracle.state());
  }

  absl::StatusOr<std::optional<Difference>> JudgeGradients(const Replay& replay,
                                                           const NamedTensors& expected) {
    if (expected.empty()) return std::nullopt;
    if (!gradient_plan) {
      ABSL_ASSIGN_OR_RETURN(gradient_plan, replay.CompilePlan());
    }
    return CompareGradients(replay, *gradient_plan, expected, spreads, report.warnings);
  }

  void WarnOfBlindSpots() {
    if (!undefined_output.empty()) {
      report.warnings.push_back(absl::StrCat(
          "the oracle's output ", Quoted(undefined_output),
          " has NaN, so agreement on it says little; try other --data or a lower --lr"));
    }
    if (const std::vector<std::string> names = referee.BarelyMoved(); !names.empty()) {
      report.warnings.push_back(
          absl::StrCat("rounding would hide a wrong update of ", Quoted(names.front()),
                       names.size() > 1 ? absl::StrCat(" and ", names.size() - 1, " more") : "",
                       ", so small are the updates; raise --lr, or use --optimizer momentum"));
    }
  }
};

}  // namespace

absl::Status CheckReport::status() const {
  return difference ? absl::DataLossError(difference->message) : absl::OkStatus();
}

absl::StatusOr<CheckReport> CheckPlan(const proto::Program& program, const proto::Job& job,
                                      const plan::Plan& plan, const CheckOptions& options) {
  if (job.microbatches().own_statistics() && job.microbatches().count() > 1) {
    return Invalid(
        "--microbatch-statistics cannot be checked: it changes the result, and the oracle takes "
        "the whole batch's statistics. Check with --microbatches 1, or compare with PyTorch");
  }
  proto::Job with_gradients = job;
  with_gradients.set_output_gradients(job.has_optimizer());
  ABSL_ASSIGN_OR_RETURN(Batches batches, Batches::Open(program, job, plan, options));
  ABSL_ASSIGN_OR_RETURN(PlanRun run, PlanRun::Create(plan, options.session));
  CheckReport report{.notes = run.session().notes(), .warnings = batches.warnings()};
  std::ranges::copy(run.session().warnings(), std::back_inserter(report.warnings));
  ABSL_ASSIGN_OR_RETURN(NamedTensors start,
                        run.Read({proto::Tensor::PARAMETER, proto::Tensor::BUFFER}));
  ABSL_ASSIGN_OR_RETURN(Oracle oracle,
                        CreateOracle(program, with_gradients, start, options.session.seed));
  ABSL_ASSIGN_OR_RETURN(Twins twins,
                        Twins::Create(program, with_gradients, oracle.state(), EpsilonOf(plan)));
  Spreads spreads;
  Contest contest{program,
                  with_gradients,
                  plan,
                  options,
                  std::move(batches),
                  std::move(run),
                  std::move(oracle),
                  std::move(twins),
                  spreads,
                  Referee(std::move(start), RefereeOptions(job, plan, spreads)),
                  job.output_gradients() ? std::optional(plan) : std::nullopt,
                  std::move(report)};

  const int64_t default_steps = job.has_optimizer() ? kTrainingSteps : 1;
  const int64_t steps = options.steps > 0 ? options.steps : default_steps;
  const SyntheticInputs* synthetic = contest.batches.synthetic();
  for (int64_t step = 0; step < steps && !contest.report.difference; ++step) {
    const absl::Status status = contest.Step(step);
    if (status.ok()) continue;
    return Appended(
        Within(status, "step ", step),
        synthetic != nullptr ? "; the inputs were random, so try real ones with --data" : "");
  }
  if (synthetic != nullptr) {
    contest.report.notes.push_back(absl::StrCat("inputs are random: ", synthetic->Describe()));
  }
  if (!contest.report.difference) contest.WarnOfBlindSpots();
  return std::move(contest.report);
}

}  // namespace apcc
