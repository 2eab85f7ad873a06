#include "compiler/check/check.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/check/referee.h"
#include "compiler/check/synthetic_inputs.h"
#include "compiler/oracle.h"
#include "runtime/data.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Role = proto::Tensor::Role;
using Batch = std::map<std::string, runtime::Tensor>;
using BatchSource = std::function<Batch(int64_t step)>;

constexpr int64_t kTrainingSteps = 3;

// Rounds to each input's type here, so that both sides get the very same values.
Batch Encode(const NamedTensors& tensors) {
  Batch batch;
  for (const auto& [name, tensor] : tensors) {
    batch[name] = {tensor.type, tensor.shape, tensor.ToBytes()};
  }
  return batch;
}

absl::StatusOr<BatchSource> OpenBatches(const proto::Program& program, const plan::Plan& plan,
                                        const CheckOptions& options, CheckReport& report) {
  const std::vector<runtime::TensorSpec> inputs = runtime::InputSpecs(plan);
  if (!options.data_path.empty()) {
    ABSL_ASSIGN_OR_RETURN(runtime::DataFile data,
                          runtime::DataFile::Open(options.data_path, inputs));
    report.warnings = data.warnings();
    return [data = std::move(data)](int64_t step) mutable {
      Batch batch;
      for (const auto& [name, view] : data.Batch(step)) {
        batch[name] = {view.type, view.shape, std::string(view.bytes)};
      }
      return batch;
    };
  }
  if (!options.batches.empty()) {
    return [&batches = options.batches](int64_t step) {
      return Encode(batches[step % std::ssize(batches)]);
    };
  }
  SyntheticInputs synthetic(program, plan.message(), inputs, options.session.seed);
  if (!inputs.empty()) {
    report.notes.push_back(absl::StrCat("inputs are random: ", synthetic.Describe()));
  }
  return
      [synthetic = std::move(synthetic)](int64_t) mutable { return Encode(synthetic.NextBatch()); };
}

absl::StatusOr<NamedTensors> ReadTensors(const plan::Plan& plan, const runtime::Session& session,
                                         std::initializer_list<Role> roles) {
  NamedTensors tensors;
  for (int i = 0; i < plan.message().tensors_size(); ++i) {
    const proto::Tensor& described = plan.message().tensors(i);
    if (std::ranges::count(roles, described.role()) == 0) continue;
    ABSL_ASSIGN_OR_RETURN(const runtime::Tensor tensor, session.ReadTensorAt(i));
    tensors.emplace(described.name(),
                    HostTensor::FromBytes(tensor.type, tensor.shape, tensor.bytes));
  }
  return tensors;
}

Referee::Options RefereeOptions(const proto::Job& job, const proto::Plan& plan) {
  Referee::Options options{.epsilon = Epsilon(proto::F64)};
  for (const proto::Stage& stage : plan.stages()) {
    for (const proto::Buffer& buffer : stage.buffers()) {
      options.epsilon = std::max(options.epsilon, Epsilon(buffer.type()));
    }
  }
  if (job.optimizer().kind() == proto::Optimizer::ADAM) {
    options.decay_in_gradient = job.optimizer().weight_decay();
  }
  return options;
}

// Both sides of a check, and what has come of it so far.
struct Contest {
  const plan::Plan& plan;
  runtime::Session session;
  Oracle oracle;
  Referee referee;
  CheckReport report;
  // The first output in which the oracle itself had NaN.
  std::string undefined_output;

  // Returns the oracle's outputs.
  absl::StatusOr<NamedTensors> Run(const Batch& batch) {
    runtime::TensorViews views;
    for (const auto& [name, tensor] : batch) views[name] = tensor.view();
    ABSL_RETURN_IF_ERROR(session.Step(views));
    ABSL_ASSIGN_OR_RETURN(report.outputs, ReadTensors(plan, session, {proto::Tensor::OUTPUT}));
    NamedTensors inputs;
    for (const auto& [name, tensor] : batch) {
      inputs[name] = HostTensor::FromBytes(tensor.type, tensor.shape, tensor.bytes);
    }
    return oracle.Step(inputs);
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

  absl::StatusOr<std::optional<Difference>> Judge(int64_t step, const NamedTensors& expected) {
    if (auto difference = referee.JudgeOutputs(step, report.outputs, expected)) return difference;
    if (const absl::Status replicas = session.CheckReplicas(); !replicas.ok()) {
      return Difference{.step = step,
                        .message = absl::StrCat("step ", step, ": ", replicas.message())};
    }
    ABSL_ASSIGN_OR_RETURN(const NamedTensors state,
                          ReadTensors(plan, session,
                                      {proto::Tensor::PARAMETER, proto::Tensor::BUFFER,
                                       proto::Tensor::OPTIMIZER_STATE}));
    return referee.JudgeState(step, state, oracle.state());
  }

  void WarnOfBlindSpots() {
    if (!undefined_output.empty()) {
      report.warnings.push_back(absl::StrCat(
          "the oracle's output ", Quoted(undefined_output),
          " has NaN, so agreement on it says little; try other --data or a lower --lr"));
    }
    if (const std::vector<std::string> names = referee.BarelyMoved(); !names.empty()) {
      report.warnings.push_back(
          absl::StrCat("rounding would hide a wrong gradient of ", Quoted(names.front()),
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
  CheckReport report;
  ABSL_ASSIGN_OR_RETURN(const BatchSource batches, OpenBatches(program, plan, options, report));
  ABSL_ASSIGN_OR_RETURN(runtime::Session session, runtime::Session::Create(plan, options.session));
  std::ranges::copy(session.warnings(), std::back_inserter(report.warnings));
  ABSL_ASSIGN_OR_RETURN(
      NamedTensors start,
      ReadTensors(plan, session, {proto::Tensor::PARAMETER, proto::Tensor::BUFFER}));
  ABSL_ASSIGN_OR_RETURN(Oracle oracle, Oracle::Create(program, job, start));
  Contest contest{plan, std::move(session), std::move(oracle),
                  Referee(std::move(start), RefereeOptions(job, plan.message())),
                  std::move(report)};

  const int64_t default_steps = job.has_optimizer() ? kTrainingSteps : 1;
  const int64_t steps = options.steps > 0 ? options.steps : default_steps;
  const bool made_up = options.data_path.empty() && options.batches.empty();
  for (int64_t step = 0; step < steps && !contest.report.difference; ++step) {
    const absl::StatusOr<NamedTensors> expected = contest.Run(batches(step));
    if (!expected.ok()) {
      return absl::Status(
          expected.status().code(),
          absl::StrCat("step ", step, ": ", expected.status().message(),
                       made_up ? "; the inputs were random, so try real ones with --data" : ""));
    }
    contest.Record(step, *expected);
    if (options.on_step) options.on_step(contest.report.steps.back());
    ABSL_ASSIGN_OR_RETURN(contest.report.difference, contest.Judge(step, *expected));
  }
  if (!contest.report.difference) contest.WarnOfBlindSpots();
  return std::move(contest.report);
}

}  // namespace apcc
