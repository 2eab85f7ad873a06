#include "runtime/session_ranks.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/plan/evaluation.h"
#include "runtime/checkpoint/resumption.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/hyperparameters.h"
#include "runtime/initializer.h"
#include "runtime/job_rank.h"
#include "runtime/launch/resources.h"
#include "runtime/load_task.h"
#include "runtime/local_ranks.h"
#include "runtime/plan_tensors.h"
#include "runtime/starting_values.h"

namespace apcc::runtime {
namespace {

absl::StatusOr<std::unique_ptr<Task>> PrepareLoad(const plan::Plan& plan,
                                                  const SessionOptions& options,
                                                  const Initializers& initializers,
                                                  const std::map<int, double>& replaced,
                                                  const Rank& rank, const plan::Load& load) {
  const proto::Tensor& tensor = plan.message().tensors(load.tensor);
  if (IsInput(tensor) || IsOutput(tensor)) {
    return absl::FailedPreconditionError("an input or an output cannot be loaded");
  }
  const Sharding& sharding = plan.shardings()[tensor.sharding()];
  Region shard = ShardRegion(sharding, sharding.mesh.CoordinatesOf(rank.program.rank));
  if (const auto found = replaced.find(load.tensor); found != replaced.end()) {
    proto::TensorSource source;
    source.set_fill(found->second);
    const TensorSpec spec = SpecOf(plan, tensor);
    ABSL_ASSIGN_OR_RETURN(auto fill, InitializerFromSource(spec, source, options.seed, ""));
    return MakeLoadTask(std::move(fill), spec, std::move(shard), *rank.backend);
  }
  if (options.resumption != nullptr) {
    return options.resumption->PrepareLoad(load.tensor, std::move(shard), options.seed,
                                           *rank.backend);
  }
  return MakeLoadTask(initializers[load.tensor], SpecOf(plan, tensor), std::move(shard),
                      *rank.backend);
}

absl::Status AgreeOnOptions(const launch::Job& job, const SessionOptions& options) {
  return job.Agree({{"the back end", options.backend == BackendKind::kCpu ? "cpu" : "cuda"},
                    // NCCL hangs if only some of its ranks capture an operation.
                    {"CUDA graphs", options.cuda.graphs ? "them on" : "them off"},
                    {"the seed", absl::StrCat(options.seed)},
                    {"the learning rate's flags", Describe(options.hyperparameters)}});
}

absl::StatusOr<int> ChooseThreads(const plan::Plan& plan, const SessionOptions& options) {
  int share = std::max(1, static_cast<int>(cpu::AvailableCores() / plan.world_size()));
  if (options.job != nullptr) {
    ABSL_ASSIGN_OR_RETURN(share, launch::ShareCores(*options.job));
  }
  return options.threads > 0 ? options.threads : share;
}

absl::StatusOr<std::vector<Rank>> CreateRanks(const plan::Plan& plan, Specializer specialize,
                                              const SessionOptions& options, int threads) {
  const launch::Job* job = options.job;
  const auto bytes_of = [&](int64_t rank) {
    return plan.message().stages(plan.StageOf(rank)).arena_bytes();
  };
  if (options.backend == BackendKind::kCpu) {
    const cpu::BackendOptions cpu{threads, options.stream_delay_seed, options.poison_memory};
    return job == nullptr
               ? CreateLocalRanks(plan, specialize, cpu)
               : CreateMpiRank(*job, bytes_of, specialize, cpu, {options.synchronous_sends});
  }
  cuda::Options cuda = options.cuda;
  cuda.timeout = options.timeout;
  cuda.poison_memory = options.poison_memory;
  if (options.own_rank)
    return CreateOwnGpuRank(plan, *options.own_rank, options.seed, specialize, cuda);
  return job == nullptr ? CreateLocalGpuRanks(plan, specialize, cuda)
                        : CreateGpuRank(*job, bytes_of, specialize, cuda);
}

void AddNew(const std::vector<std::string>& warnings, std::vector<std::string>& all) {
  for (const std::string& warning : warnings) {
    if (std::ranges::count(all, warning) == 0) all.push_back(warning);
  }
}

absl::Status AddBackendWarnings(const launch::Job* job, StartedRanks& started) {
  for (const Rank& rank : started.executor->ranks()) {
    AddNew(rank.backend->warnings(), started.warnings);
  }
  if (job == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> of_ranks,
                        job->peers.Gather(launch::Pack(started.warnings)));
  for (const std::string& packed : of_ranks) {
    AddNew(launch::Unpack(packed).value_or(std::vector<std::string>()), started.warnings);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StartedRanks> StartRanks(const plan::Plan& plan, const SessionOptions& options) {
  if (options.threads < 0) return absl::InvalidArgumentError("the number of threads is negative");
  const launch::Job* job = options.job;
  if (job != nullptr) {
    ABSL_RETURN_IF_ERROR(AgreeOnPlan(*job, plan));
    ABSL_RETURN_IF_ERROR(AgreeOnOptions(*job, options));
    job->ReportProgress("opening the weights");
  }
  ABSL_ASSIGN_OR_RETURN(const auto replaced,
                        ReplacedHyperparameters(plan, options.hyperparameters));
  StartingValues start;
  if (options.resumption == nullptr) {
    ABSL_ASSIGN_OR_RETURN(start, FindStartingValues(plan, options));
  }
  if (job != nullptr) {
    const std::string sample = SampleStartingValues(plan, start.initializers);
    ABSL_RETURN_IF_ERROR(job->Agree({{"the starting weights", "the checksum " + sample}}));
  }
  StartedRanks started{.notes = std::move(start.notes), .warnings = std::move(start.warnings)};
  ABSL_ASSIGN_OR_RETURN(started.threads, ChooseThreads(plan, options));
  if (options.evaluates) {
    ABSL_ASSIGN_OR_RETURN(started.evaluation, plan::EvaluationOf(plan));
  }
  std::vector<std::vector<plan::Call>> evaluations;
  const auto specialize = [&](int64_t rank) -> absl::StatusOr<plan::RankProgram> {
    ABSL_ASSIGN_OR_RETURN(plan::RankProgram program, plan.Specialize(rank));
    if (!started.evaluation) return program;
    ABSL_ASSIGN_OR_RETURN(plan::RankProgram evaluation, started.evaluation->Specialize(rank));
    evaluations.push_back(plan::AppendEvaluation(std::move(evaluation), program));
    return program;
  };
  ABSL_ASSIGN_OR_RETURN(std::vector<Rank> ranks,
                        CreateRanks(plan, specialize, options, started.threads));
  for (Rank& rank : ranks) rank.prepare_custom = options.prepare_custom;
  const auto prepare_load = [&](const Rank& rank, const plan::Load& load) {
    return PrepareLoad(plan, options, start.initializers, replaced, rank, load);
  };
  ABSL_ASSIGN_OR_RETURN(started.executor,
                        Executor::Create(std::move(ranks), prepare_load, options.timeout,
                                         job != nullptr ? &job->peers : nullptr, evaluations));
  started.executor->ExplainFailuresBy(options.explain_failure, options.explain_evaluation_failure);
  if (options.resumption != nullptr) {
    started.executor->SetStepNumber(options.resumption->position().step);
  }
  ABSL_RETURN_IF_ERROR(AddBackendWarnings(job, started));
  return started;
}

}  // namespace apcc::runtime
