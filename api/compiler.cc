#include "apcc/compiler.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "api/model_data.h"
#include "api/plan_data.h"
#include "commands/search_output.h"
#include "compiler/compile.h"
#include "compiler/estimate/report.h"
#include "compiler/import/model_job.h"
#include "compiler/job/job.h"
#include "compiler/search/search.h"
#include "ir/plan/names.h"

namespace apcc::api {
namespace {

absl::StatusOr<proto::Job> JobFor(const Model& model, const Job& job,
                                  std::vector<std::string>& notes) {
  ABSL_ASSIGN_OR_RETURN(proto::Job message,
                        JobForModel(model.data().imported, job.data().message, notes));
  ABSL_RETURN_IF_ERROR(ValidateJob(message));
  message.set_format_version(kJobFormatVersion);
  return message;
}

}  // namespace

absl::StatusOr<Plan> Compile(const Model& model, const Job& job, const CompileOptions& options) {
  std::vector<std::string> notes;
  ABSL_ASSIGN_OR_RETURN(const proto::Job message, JobFor(model, job, notes));
  const proto::Program& program = model.data().imported.program;
  const apcc::CompileOptions own{.should_stop = options.should_stop};
  if (!message.has_search()) {
    ABSL_ASSIGN_OR_RETURN(plan::Plan plan, apcc::Compile(program, message, own));
    return WrapPlan(std::move(plan), std::move(notes));
  }
  ABSL_ASSIGN_OR_RETURN(apcc::SearchResult found, apcc::Search(program, message, {.compile = own}));
  if (!found.estimate.fits) return cli::NothingFits(message, found);
  return WrapPlan(std::move(found.plan), std::move(notes));
}

absl::StatusOr<SearchResult> Search(const Model& model, const Job& job,
                                    const CompileOptions& options) {
  Job open = job;
  ABSL_RETURN_IF_ERROR(open.Set({{"--auto", ""}}));
  std::vector<std::string> notes;
  ABSL_ASSIGN_OR_RETURN(const proto::Job message, JobFor(model, open, notes));
  ABSL_ASSIGN_OR_RETURN(apcc::SearchResult found,
                        apcc::Search(model.data().imported.program, message,
                                     {.compile = {.should_stop = options.should_stop}}));
  SearchResult result{.plan = WrapPlan(std::move(found.plan), std::move(notes)),
                      .fits = found.estimate.fits,
                      .layout = found.layout,
                      .lower_bound_seconds = found.lower_bound_seconds,
                      .least_devices = found.least_devices};
  for (const apcc::Alternative& each : found.alternatives) {
    result.alternatives.push_back(
        {each.layout, each.step_seconds, each.peak_memory_bytes, each.why_it_lost});
  }
  return result;
}

absl::StatusOr<Estimate> EstimatePlan(const Plan& plan, std::string_view cluster) {
  const plan::Plan& own = plan.data().plan;
  proto::Job job;
  *job.mutable_custom_cluster() = own.message().cluster();
  if (!cluster.empty()) job.set_cluster(cluster);
  ABSL_ASSIGN_OR_RETURN(const Cluster machines, ClusterOf(job, own.world_size()));
  ABSL_ASSIGN_OR_RETURN(const apcc::Estimate found, apcc::EstimatePlan(own, machines));
  ABSL_ASSIGN_OR_RETURN(const MemoryEstimate memory, ExplainMemory(own, machines));
  Estimate estimate{.step_seconds = found.step_seconds,
                    .mfu = found.mfu,
                    .bubble_fraction = found.bubble_fraction,
                    .peak_memory_bytes = found.peak_memory_bytes,
                    .model_state_bytes = found.model_state_bytes,
                    .fits = found.fits,
                    .json = EstimateJson(found, &memory),
                    .text = absl::StrCat(EstimateTables(found), "\n", MemoryTables(memory))};
  for (const Mesh::Axis& axis : found.mesh) estimate.mesh.push_back({axis.name, axis.size});
  for (const Traffic& each : found.collectives) {
    estimate.collectives.push_back(
        {plan::CollectiveName(each.kind), each.axes, each.count, each.bytes_received});
  }
  return estimate;
}

}  // namespace apcc::api
