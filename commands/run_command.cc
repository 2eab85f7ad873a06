#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "commands/checkpointing.h"
#include "commands/command.h"
#include "commands/data_flags.h"
#include "commands/evaluating.h"
#include "commands/files.h"
#include "commands/launch_flags.h"
#include "commands/session_flags.h"
#include "commands/step_log.h"
#include "commands/step_loop.h"
#include "commands/version.h"
#include "ir/plan/perfetto.h"
#include "runtime/checksum.h"
#include "runtime/data.h"
#include "runtime/hyperparameters.h"
#include "runtime/job_rank.h"
#include "runtime/launch/launch.h"
#include "runtime/plan_tensors.h"
#include "runtime/session.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

bool GivesOnlyItsLoss(const plan::Plan& plan) {
  return plan.message().has_loss() &&
         std::ranges::count_if(plan.message().tensors(), runtime::IsModelOutput) == 1;
}

FlagGroup LearningRateFlags(runtime::Hyperparameters& given) {
  return {"LEARNING RATE",
          {NumberFlag({"--lr", "X", "In place of the plan's. Those of groups change in proportion"},
                      given.lr),
           IntegerFlag({"--warmup-steps", "N", "In place of the plan's, if it has a schedule"},
                       given.warmup_steps, 0),
           IntegerFlag({"--total-steps", "N", "In place of the plan's, if its rate decays"},
                       given.total_steps, 1),
           NumberFlag({"--final-lr-ratio", "X", "In place of the plan's, if its rate decays"},
                      given.final_lr_ratio)}};
}

class RunCommand : public Command {
 public:
  Usage Declare() override {
    return {
        "run",
        "Run a plan, on this machine or as one rank under mpiexec, srun or torchrun",
        {{"OPTIONS",
          {PlanArgument(plan_path_),
           IntegerFlag({"--steps", "N", "In this run, also after --resume. Default: 1"}, steps_, 0),
           TextFlag({"--outputs", "FILE", "Write the last step's outputs, as safetensors"},
                    outputs_path_),
           TextFlag({"--save-weights", "FILE", "Write the final weights, as safetensors"},
                    saved_weights_path_),
           TextFlag({"--trace", "FILE", "Write the last step's timeline, for Perfetto"},
                    trace_path_),
           JsonFlag(json_)}},
         data_flags_.Declare(),
         LearningRateFlags(options_.hyperparameters),
         checkpoints_.Declare(),
         evaluation_.Declare(),
         session_.Declare(),
         launch_.Declare()},
        R"(
  # Train, and keep the result.
  apcc run gpt2.plan --data train.safetensors --steps 100 --save-weights tuned.safetensors

  # Save now and then, and go on later, with any plan of the same model.
  apcc run gpt2.plan --data train.safetensors --steps 1000 --save run1 --save-every 100
  apcc run wider.plan --data train.safetensors --steps 1000 --save run1 --resume run1

  # Report the loss of other data meanwhile, or afterwards.
  apcc run gpt2.plan --data train.safetensors --steps 1000 --eval-data valid --eval-every 100
  apcc run gpt2.plan --eval --data valid --steps 50 --resume run1

  # Infer with other weights.
  apcc run infer.plan --data x.safetensors --weights tuned.safetensors --outputs y.safetensors

  # On this machine's GPUs, and on the processors of two hosts.
  apcc run gpt2.plan --data train.safetensors --backend cuda
  mpiexec -n 4 -hosts a,b apcc run gpt2.plan --data train.safetensors)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(session_.Apply(options_));
    if (evaluation_.only_evaluates() &&
        runtime::Describe(options_.hyperparameters) != runtime::Describe({})) {
      return Invalid("--eval updates no weights, so it takes neither --lr nor a schedule");
    }
    std::error_code ignored;
    options_.plan_folder = std::filesystem::absolute(plan_path_, ignored).parent_path();
    ABSL_ASSIGN_OR_RETURN(std::optional<launch::Identity> identity,
                          launch::FindIdentity(launch::CurrentEnvironment()));
    ABSL_ASSIGN_OR_RETURN(const launch::Options launching,
                          launch_.Apply(identity, options_, console));
    if (identity) {
      launch::RunAsRank(*std::move(identity), launching,
                        [&](launch::Job& job) { return RunRank(job, console); });
    }
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, OpenFiles());
    if (options_.backend == runtime::BackendKind::kCuda && plan.world_size() > 1) {
      ABSL_RETURN_IF_ERROR(launch_.CheckCanStartRanks(plan.world_size(), plan_path_));
      // This process only waits, and should keep no checkpoint's files on the disk.
      checkpoints_.Close(options_);
      launch::StartRanks(plan.world_size(), launching);
    }
    return RunPlan(plan, console);
  }

 private:
  int64_t steps() const { return steps_.value_or(1); }
  // Whether this process prints and writes files.
  bool leads() const { return options_.job == nullptr || options_.job->rank() == 0; }

  absl::Status RunRank(const launch::Job& job, Console& console) {
    options_.job = &job;
    const std::string version = VersionText();
    ABSL_RETURN_IF_ERROR(job.Agree({{"the version", version.substr(0, version.find('\n'))}}));
    job.ReportProgress("reading the plan and the data");
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, OpenFiles());
    return RunPlan(plan, console);
  }

  absl::StatusOr<plan::Plan> OpenFiles() {
    ABSL_ASSIGN_OR_RETURN(plan::Plan plan, LoadPlan(plan_path_));
    ABSL_ASSIGN_OR_RETURN(plan, evaluation_.Choose(plan, plan_path_, checkpoints_.saves()));
    // Before the data, which another plan would find fault with.
    if (options_.job != nullptr) ABSL_RETURN_IF_ERROR(runtime::AgreeOnPlan(*options_.job, plan));
    ABSL_RETURN_IF_ERROR(runtime::ReplacedHyperparameters(plan, options_.hyperparameters).status());
    if (leads()) ABSL_RETURN_IF_ERROR(CheckOutputPaths(plan));
    ABSL_RETURN_IF_ERROR(
        checkpoints_.Open(plan, session_.has_seed(), data_flags_.shuffle, options_));
    ABSL_RETURN_IF_ERROR(OpenData(plan));
    ABSL_RETURN_IF_ERROR(evaluation_.Open(plan, options_));
    if (options_.job != nullptr) ABSL_RETURN_IF_ERROR(AgreeOnRun(*options_.job));
    return plan;
  }

  absl::Status AgreeOnRun(const launch::Job& job) const {
    const auto presence = [](const std::string& path) { return path.empty() ? "none" : "a file"; };
    return job.Agree(
        {{"--steps", absl::StrCat(steps())},
         {"--save-weights", presence(saved_weights_path_)},
         {"--trace", presence(trace_path_)},
         {"--outputs", presence(outputs_path_)},
         {"the data", data_ ? data_->DescribeBatches() : "none"},
         {"the data", "the checksum " + runtime::Checksum(data_ ? data_->Sample() : "")}});
  }

  absl::Status RunPlan(const plan::Plan& plan, Console& console) {
    if (leads() && data_) console.Warnings(data_->warnings());
    if (leads()) console.Warnings(evaluation_.warnings());
    ABSL_ASSIGN_OR_RETURN(runtime::Session session, checkpoints_.Start(plan, options_, console));
    absl::Status status = leads() ? Introduce(plan, session, console) : absl::OkStatus();
    const StepLoop loop{plan,         session,     data_ ? &*data_ : nullptr,
                        checkpoints_, evaluation_, options_.job,
                        console,      json_,       !trace_path_.empty()};
    if (status.ok()) status = RunSteps(loop, steps());
    if (status.ok()) status = Save(session, console);
    if (status.ok()) status = WriteTrace(plan, session, console);
    // Only now, so that a fault in its data loses no training.
    if (status.ok() && steps() > 0) {
      status = evaluation_.AfterStep(session, checkpoints_.position().step - 1, /*is_last=*/true,
                                     json_, console);
    }
    // While the session lasts, which would else close its transport as if all were well.
    if (!status.ok() && options_.job != nullptr) options_.job->peers.FailHere(status);
    return status;
  }

  absl::Status CheckOutputPaths(const plan::Plan& plan) const {
    if (!outputs_path_.empty() && steps() == 0) {
      return Invalid("--outputs needs at least one step");
    }
    if (!trace_path_.empty() && steps() == 0) {
      return Invalid("--trace needs at least one step");
    }
    std::vector<std::string> needed = WeightFiles(plan);
    needed.push_back(plan_path_);
    for (const std::string& file : FilesAt(data_flags_.paths)) needed.push_back(file);
    for (const std::string& file : FilesAt(evaluation_.data_paths())) needed.push_back(file);
    // Saving over --weights is how one continues to train.
    ABSL_RETURN_IF_ERROR(CheckOutputPath(saved_weights_path_, needed));
    needed.push_back(saved_weights_path_);
    for (const std::string& file : FilesAt(session_.weights_paths())) needed.push_back(file);
    ABSL_RETURN_IF_ERROR(CheckOutputPath(outputs_path_, needed));
    needed.push_back(outputs_path_);
    return CheckOutputPath(trace_path_, needed);
  }

  absl::Status OpenData(const plan::Plan& plan) {
    const std::vector<runtime::TensorSpec> inputs = runtime::InputSpecs(plan);
    if (!data_flags_.paths.empty()) {
      ABSL_ASSIGN_OR_RETURN(data_,
                            OpenBatches(data_flags_.paths, data_flags_.shuffle, plan, options_));
      checkpoints_.NoteData(plan, data_->Identity());
      options_.explain_failure = [this](const absl::Status& failure) {
        return data_ ? data_->Explain(failure, checkpoints_.position().batch) : failure;
      };
      return absl::OkStatus();
    }
    if (inputs.empty() || steps() == 0) return absl::OkStatus();
    return Invalid(
        "--data is required: a safetensors file with batches of ",
        absl::StrJoin(inputs, ", ", [](std::string* out, const runtime::TensorSpec& input) {
          absl::StrAppend(out, input.name, ": ", TypeName(input.type, input.shape));
        }));
  }

  absl::Status Introduce(const plan::Plan& plan, const runtime::Session& session,
                         Console& console) const {
    console.Notes(session.notes());
    console.Warnings(session.warnings());
    if (!outputs_path_.empty() && GivesOnlyItsLoss(plan)) {
      console.Notes(
          {absl::StrCat("this training plan gives only its loss; for more in ", outputs_path_,
                        ", run it with --eval, or compile it with --keep-output GLOB")});
    }
    if (json_ || steps() == 0) return absl::OkStatus();
    const std::string means =
        options_.backend == runtime::BackendKind::kCuda
            ? "with CUDA"
            : absl::StrCat("with ", Counted(session.threads(), "thread"), " each");
    return console.Print(absl::StrCat("Running ", Counted(plan.world_size(), "rank"), " ", means,
                                      ".\n", StepHeading(plan)));
  }

  absl::Status Save(const runtime::Session& session, Console& console) {
    ABSL_ASSIGN_OR_RETURN(std::string report, checkpoints_.Finish(session));
    if (!saved_weights_path_.empty()) {
      ABSL_RETURN_IF_ERROR(session.SaveWeights(saved_weights_path_));
      absl::StrAppend(&report, "Wrote the weights to ", saved_weights_path_, ".\n");
    }
    if (!outputs_path_.empty()) {
      ABSL_RETURN_IF_ERROR(session.SaveOutputs(outputs_path_));
      absl::StrAppend(&report, "Wrote the outputs to ", outputs_path_, ".\n");
    }
    return json_ || !leads() ? absl::OkStatus() : console.Print(report);
  }

  absl::Status WriteTrace(const plan::Plan& plan, const runtime::Session& session,
                          Console& console) const {
    if (trace_path_.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const std::vector<plan::RankTrace> traces, session.ReadTraces());
    if (!leads()) return absl::OkStatus();
    plan::PerfettoOptions options{.measured = true};
    if (std::ssize(traces) < plan.world_size()) {
      options.omissions.push_back(
          absl::StrCat("the trace shows ", traces.size(), " of ", plan.world_size(),
                       " ranks: the first ones, and the first of each stage"));
    }
    const plan::PerfettoFile file = plan::ToPerfetto(traces, std::move(options));
    ABSL_RETURN_IF_ERROR(WriteFileAtomically(trace_path_, file.json));
    console.Notes(file.omissions);
    if (steps() == 1) {
      console.Notes(
          {"the trace is of a first step, which is slower than later ones; for one of "
           "those, pass --steps 3"});
    }
    return json_ ? absl::OkStatus()
                 : console.Print(absl::StrCat("Wrote the trace to ", trace_path_, ".\n"));
  }

  std::string plan_path_;
  DataFlags data_flags_;
  std::optional<int64_t> steps_;
  std::string outputs_path_;
  std::string saved_weights_path_;
  std::string trace_path_;
  bool json_ = false;
  Checkpointing checkpoints_;
  Evaluating evaluation_;
  SessionFlags session_;
  LaunchFlags launch_;
  runtime::SessionOptions options_;
  std::optional<runtime::DataFile> data_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace apcc::cli
