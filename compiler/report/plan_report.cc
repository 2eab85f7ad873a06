#include "compiler/report/plan_report.h"

#include <cmath>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "compiler/estimate/report.h"
#include "compiler/report/page.h"
#include "compiler/report/plan_files.h"
#include "compiler/report/sections.h"

namespace apcc::report {
namespace {

// The job's main choices, in a word or two each.
std::vector<std::string> SettingsOf(const proto::Job& job, const Estimate& estimate) {
  std::vector<std::string> settings;
  auto add = [&](bool applies, const auto&... parts) {
    if (applies) settings.push_back(absl::StrCat(parts...));
  };
  auto lower = [](std::string_view name) { return absl::AsciiStrToLower(name); };
  add(!estimate.mesh.empty(),
      absl::StrJoin(estimate.mesh, " × ", [](std::string* out, const Mesh::Axis& axis) {
        absl::StrAppend(out, axis.name, "=", axis.size);
      }));
  const bool trains = job.has_optimizer();
  add(true, trains ? lower(proto::Optimizer::Kind_Name(job.optimizer().kind())) : "inference");
  add(job.precision() == proto::BF16 || job.precision() == proto::F16,
      lower(proto::ElementType_Name(job.precision())));
  add(trains && job.zero().stage() > 0, "ZeRO ", job.zero().stage());
  add(job.microbatches().count() > 1, job.microbatches().count(), " micro-batches");
  add(job.pipeline().virtual_stages() > 1, job.pipeline().virtual_stages(), " virtual stages");
  add(trains && job.recompute() != proto::RECOMPUTE_NONE,
      lower(absl::StripPrefix(proto::Recompute_Name(job.recompute()), "RECOMPUTE_")),
      " recomputation");
  add(!job.sequence_parallel().empty(), "sequence parallel");
  add(job.attention() == proto::Job::UNFUSED, "unfused attention");
  add(job.no_overlap(), "no overlap");
  return settings;
}

}  // namespace

double Rounded(double seconds) { return std::round(seconds * 1e9) / 1e9; }

absl::StatusOr<std::string> PlanReport(const plan::Plan& plan, const Cluster& cluster,
                                       std::string_view title) {
  ABSL_ASSIGN_OR_RETURN(const Estimate estimate, EstimatePlan(plan, cluster));
  ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
  ABSL_ASSIGN_OR_RETURN(const MemoryEstimate memory, ExplainMemory(plan, cluster));
  ABSL_ASSIGN_OR_RETURN(const plan::RankTrace busiest, step.EventsOf(step.BusiestRank()));
  ABSL_ASSIGN_OR_RETURN(const plan::RankTrace tightest, step.EventsOf(memory.Tightest().rank));

  const Json data = {{"title", title},
                     {"settings", SettingsOf(plan.message().job(), estimate)},
                     {"notes", plan.message().notes()},
                     {"cluster", estimate.cluster_name},
                     {"ranks", estimate.ranks},
                     {"fits", estimate.fits},
                     {"step_seconds", estimate.step_seconds},
                     {"mfu", estimate.mfu},
                     {"bubble_fraction", estimate.bubble_fraction},
                     {"time", TimeData(step)},
                     {"schedule", ScheduleData(plan, step, busiest)},
                     {"memory", MemoryData(plan, memory, tightest, step.step_seconds())},
                     {"modules", ModuleData(plan, step)},
                     {"communication", CommunicationData(plan, step, estimate)}};
  return Html({.title = title,
               .summary = absl::StrCat("Estimates for one step, not measurements:\n",
                                       EstimateTables(estimate), "\n", MemoryTables(memory)),
               .json = PrintableJsonLine(data),
               .script = kPlanScript});
}

}  // namespace apcc::report
