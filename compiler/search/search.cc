#include "compiler/search/search.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "compiler/job/job.h"
#include "compiler/search/describe_job.h"
#include "compiler/search/finals.h"
#include "compiler/search/find_ways.h"
#include "compiler/search/least_devices.h"
#include "compiler/search/read_model.h"
#include "compiler/search/reasons.h"

namespace apcc {
namespace {

using search::Finals;
using search::Problem;

constexpr size_t kMostMeshes = 1500;
// Compiling the winner takes about this many times as long as reading the model.
constexpr int kReadsPerCompile = 6;

// Shares out the job's bound on the time, if it has one.
class Deadline {
 public:
  Deadline(const proto::Search& settings, std::function<bool()> is_cancelled)
      : allowed_(settings.has_seconds() ? absl::Seconds(settings.seconds())
                                        : absl::InfiniteDuration()),
        is_cancelled_(std::move(is_cancelled)) {}

  // From now on, so many times the time until now is kept for the end.
  void Reserve(int times) { allowed_ -= times * (absl::Now() - start_); }
  std::function<bool()> After(double share) {
    return [this, share] {
      if (is_cancelled_ && is_cancelled_()) return true;
      if (allowed_ == absl::InfiniteDuration() || absl::Now() - start_ < share * allowed_)
        return false;
      has_passed_ = true;
      return true;
    };
  }
  bool has_passed() const { return has_passed_; }

 private:
  absl::Time start_ = absl::Now();
  absl::Duration allowed_;
  std::function<bool()> is_cancelled_;
  std::atomic<bool> has_passed_ = false;
};

double LowerBound(const Problem& problem) {
  const double flops = search::StepFlops(problem.model) / static_cast<double>(problem.devices);
  const ElementType type = search::MainType(problem.model);
  double least = problem.cluster.KernelSeconds(flops, type, 0);
  for (int64_t rank = 0; rank < problem.devices; rank += problem.cluster.devices_per_node()) {
    least = std::min(least, problem.cluster.Kernels(rank).Roofline(flops, type, 0));
  }
  return least;
}

// The best finalist, or without one the first unpriced job that the compiler takes.
absl::StatusOr<std::pair<proto::Job, plan::Plan>> CompileWinner(const proto::Program& program,
                                                                const Finals& finals,
                                                                const CompileOptions& options) {
  absl::Status first_refusal;
  for (const proto::Job& job :
       finals.finalists.empty() ? finals.unpriced : std::vector{finals.finalists.front().job}) {
    absl::StatusOr<plan::Plan> plan = Compile(program, job, options);
    if (plan.ok()) return std::pair(job, *std::move(plan));
    if (absl::IsCancelled(plan.status())) return plan.status();
    first_refusal.Update(plan.status());
  }
  return first_refusal;
}

}  // namespace

absl::StatusOr<SearchResult> Search(const proto::Program& program, const proto::Job& job,
                                    const SearchOptions& options) {
  proto::Job open = job;
  Deadline deadline(*open.mutable_search(), options.compile.should_stop);
  ABSL_RETURN_IF_ERROR(ValidateJob(open));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Mesh> meshes, MeshesOf(job));
  int64_t ranks = 0;
  for (const Mesh& mesh : meshes) ranks = std::max(ranks, std::ranges::max(mesh.ranks()) + 1);
  if (job.meshes().empty()) {
    ABSL_ASSIGN_OR_RETURN(const Cluster whole, ClusterOf(job, /*ranks=*/0));
    ranks = whole.devices();
  }
  ABSL_ASSIGN_OR_RETURN(const Cluster cluster, ClusterOf(job, ranks));
  ABSL_RETURN_IF_ERROR(Mesh::Create("mesh", {{"devices", ranks}}).status());

  ABSL_ASSIGN_OR_RETURN(const search::Model model, search::ReadSearchModel(program, job));
  deadline.Reserve(kReadsPerCompile);
  const search::Ways ways = search::FindWays(model);
  const Problem problem{model, ways, std::move(open), cluster, ranks};
  auto progress = [&](const SearchProgress& state) {
    if (options.progress) options.progress(state);
  };
  progress({});
  search::Explorer explorer(problem, deadline.After(0.5));
  ABSL_RETURN_IF_ERROR(explorer.Explore(kMostMeshes));
  progress({explorer.ranked()});
  ABSL_ASSIGN_OR_RETURN(
      Finals finals, search::RunFinals(program, problem, explorer, {deadline.After(1), progress}));

  ABSL_ASSIGN_OR_RETURN(auto winner, CompileWinner(program, finals, options.compile));
  auto& [found, plan] = winner;
  ABSL_ASSIGN_OR_RETURN(Estimate estimate, EstimatePlan(plan, cluster));
  SearchResult result{.plan = std::move(plan),
                      .estimate = std::move(estimate),
                      .layout = search::DescribeJob(found),
                      .alternatives = search::ExplainAlternatives(finals.finalists),
                      .lower_bound_seconds = LowerBound(problem),
                      .ranked = explorer.ranked(),
                      .compiled = std::max<int64_t>(std::ssize(finals.finalists), 1),
                      .refusals = std::move(finals.refusals)};
  if (!result.estimate.fits && options.find_least_devices) {
    result.least_devices = search::FindLeastDevices(program, problem, deadline.After(1));
  }
  result.ran_out_of_time = deadline.has_passed();
  return result;
}

}  // namespace apcc
