#include "compiler/search/finals.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/search/describe_job.h"
#include "compiler/search/job_writer.h"
#include "compiler/search/shortlist.h"
#include "ir/plan/rank_classes.h"
#include "support/errors.h"

namespace apcc::search {
namespace {

// Fixed, so that the result does not depend on the machine's cores.
constexpr size_t kAtOnce = 2;
// Work is counted in the model's ops. A large model's search ends after some seconds.
constexpr double kWork = 30000;
constexpr double kWorkPerCompile = 80;
// In a long schedule, so many calls take as long to compile as an op.
constexpr int64_t kCallsPerOp = 2;
constexpr size_t kFewestFinalists = 4;
constexpr size_t kMostForLargeModels = 10;
constexpr double kWorkForHugeModels = 110000;
constexpr int64_t kHugeModel = 8000;
constexpr int64_t kMostOpsToPrice = 400000;
// A compilation that cuts or lowers a model again runs these again.
constexpr int64_t kPassesPerCompile = 30;
constexpr int64_t kPassesPerStage = 3;
// Until something fits, each miss takes this much more off the limit.
constexpr double kCaution = 0.96;
constexpr size_t kMostRefusals = 24;
// A finalist's neighbours join in until the candidates times the model's ops come to this. That
// takes in all the layouts of a few matrices. Of a larger model's, it would be a vanishing share.
constexpr int64_t kWorkToExploreAll = 1200000;
// After that, only those of one that takes the lead do, up to so many candidates.
constexpr int64_t kMostRankedToExplore = 150000;
// What a finalist must gain for each feature that it uses, so that a near tie goes to the plainer.
constexpr double kPricePerFeature = 0.0015;

double Handicapped(const Finalist& finalist) {
  const proto::Job& job = finalist.job;
  const int features = (job.zero().stage() > 0 ? 1 : 0) + (job.microbatches().count() > 1 ? 1 : 0) +
                       (job.recompute() != proto::RECOMPUTE_NONE ? 1 : 0) +
                       (finalist.estimate.mesh.size() > 1 ? 1 : 0);
  const double lines = std::min(job.shard_size() + job.modules_size(), 100);
  return finalist.estimate.step_seconds * (1 + kPricePerFeature * (features + lines / 100));
}

std::pair<int64_t, double> Standing(const Finalist& finalist) {
  return {finalist.estimate.fits ? 0 : finalist.estimate.peak_memory_bytes, Handicapped(finalist)};
}

class Judge {
 public:
  Judge(const proto::Program& program, const Problem& problem, Explorer& explorer,
        const FinalsOptions& options)
      : program_(program),
        problem_(problem),
        explorer_(explorer),
        options_(options),
        shortlist_(problem, explorer.candidates()),
        writer_(problem) {}

  absl::StatusOr<Finals> Run() {
    for (std::vector<Entry> entries = NextRound(); !entries.empty(); entries = NextRound()) {
      if (options_.should_stop()) {
        if (!finals_.finalists.empty() || finals_.unpriced.size() >= kMostRefusals) break;
        for (const Entry& entry : entries) KeepUnpriced(entry);
        continue;
      }
      std::vector<std::future<absl::StatusOr<Estimate>>> estimates;
      estimates.reserve(entries.size());
      for (Entry& entry : entries) {
        estimates.push_back(
            std::async(std::launch::async, [this, &entry] { return Price(entry); }));
      }
      for (size_t i = 0; i < entries.size(); ++i) Record(entries[i], estimates[i].get());
      options_.progress({explorer_.ranked(), std::ssize(finals_.finalists),
                         HasFit() ? std::optional(Best().estimate.step_seconds) : std::nullopt});
    }
    if (finals_.finalists.empty() && finals_.unpriced.empty()) {
      first_refusal_.Update(absl::InternalError("the search picked no candidate"));
      return first_refusal_;
    }
    return std::move(finals_);
  }

 private:
  struct Entry {
    Pick pick;
    proto::Job job;
    int passes = 0;
  };

  const Finalist& Best() const { return finals_.finalists.front(); }
  bool HasFit() const { return !finals_.finalists.empty() && Best().estimate.fits; }

  bool IsHuge() const { return problem_.model.unfolded_ops > kHugeModel; }

  bool HasWorkLeft() const {
    if (finals_.refusals.size() >= kMostRefusals || (HasFit() && options_.stops_at_first_fit))
      return false;
    const double patience = HasFit() ? 1 : 2;
    const bool has_enough =
        static_cast<double>(finals_.finalists.size()) >= patience * kMostForLargeModels;
    return work_ < patience * (has_enough ? kWork : kWorkForHugeModels);
  }

  std::optional<Pick> NextPick(const Pick* beside) {
    const bool needs_rivals = finals_.finalists.size() < kFewestFinalists;
    const double to_beat = HasFit() && !needs_rivals
                               ? Best().estimate.step_seconds * (1 - kPricePerFeature)
                               : HUGE_VAL;
    // A small model's forecasts of memory are so doubtful that nearly all candidates might fit.
    if (!HasFit() && problem_.IsSmall()) {
      if (options_.stops_at_first_fit) return LongShot();
      if (std::optional<Pick> pick =
              beside != nullptr && !needs_rivals ? LongShot() : std::nullopt) {
        return pick;
      }
    } else if (!HasFit()) {
      const double misses =
          static_cast<double>(finals_.finalists.size()) + (beside != nullptr ? 2 : 0);
      if (std::optional<Pick> pick =
              shortlist_.Fastest(to_beat, beside, std::pow(kCaution, misses)))
        return pick;
    }
    if (std::optional<Pick> pick = shortlist_.Fastest(to_beat, beside)) return pick;
    return HasFit() ? std::nullopt : LongShot();
  }

  // The smallest that is left, however slow.
  std::optional<Pick> LongShot() {
    const size_t for_small = options_.stops_at_first_fit ? 3 : 8;
    if (long_shots_ >= (problem_.IsSmall() ? for_small : 1) * kFewestFinalists) return std::nullopt;
    ++long_shots_;
    return shortlist_.Smallest();
  }

  std::vector<Entry> NextRound() {
    std::vector<Entry> entries;
    if (!HasWorkLeft()) return entries;
    ExploreAroundFinalists();
    while (entries.size() < kAtOnce) {
      const std::optional<Pick> pick = NextPick(entries.empty() ? nullptr : &entries[0].pick);
      if (!pick) break;
      proto::Job job = writer_.Write(explorer_.candidates()[pick->candidate], pick->outlook);
      entries.push_back({*pick, std::move(job)});
    }
    return entries;
  }

  absl::StatusOr<Estimate> Price(Entry& entry) const {
    proto::Job job = entry.job;
    job.set_no_evaluation(true);
    auto between_passes = [&] {
      ++entry.passes;
      return options_.should_stop();
    };
    ABSL_ASSIGN_OR_RETURN(
        const plan::Plan plan,
        Compile(program_, job,
                {.verify = false, .recut = !IsHuge(), .should_stop = between_passes}));
    // Uneven shards set ranks apart, and the estimator visits one of each class.
    const size_t classes =
        plan::RankClasses::OfStep(plan, problem_.cluster.devices_per_node()).representatives.size();
    if (static_cast<int64_t>(classes) * problem_.model.unfolded_ops >
        kMostOpsToPrice * plan.message().stages_size()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("its ranks differ in ", classes, " ways, which takes too long to price"));
    }
    return EstimatePlan(plan, problem_.cluster);
  }

  // The next one is needed only if the compiler refuses this one.
  void KeepUnpriced(const Entry& entry) {
    finals_.unpriced.push_back(entry.job);
    shortlist_.RecordRefusal(entry.pick);
  }

  void Record(const Entry& entry, absl::StatusOr<Estimate> estimate) {
    if (absl::IsCancelled(estimate.status())) return KeepUnpriced(entry);
    const Candidate candidate = explorer_.candidates()[entry.pick.candidate];
    const int64_t once = kPassesPerCompile + kPassesPerStage * WorkersOf(*candidate.mesh);
    const int64_t calls = WorkersOf(*candidate.mesh) * candidate.settings.virtual_stages *
                          candidate.settings.microbatches;
    work_ += entry.passes / static_cast<double>(once) *
             (kWorkPerCompile +
              static_cast<double>(std::max(problem_.model.unfolded_ops, calls / kCallsPerOp)));
    if (!estimate.ok()) {
      first_refusal_.Update(estimate.status());
      finals_.refusals.push_back(
          absl::StrCat(DescribeJob(entry.job), ": ", estimate.status().message()));
      return shortlist_.RecordRefusal(entry.pick);
    }
    shortlist_.Record(entry.pick, *estimate);
    Finalist finalist{entry.job, *std::move(estimate)};
    const auto place =
        std::ranges::upper_bound(finals_.finalists, Standing(finalist), {}, Standing);
    const bool leads = place == finals_.finalists.begin();
    finals_.finalists.insert(place, std::move(finalist));
    if (problem_.IsSmall()) unexplored_.emplace_back(candidate.mesh, leads);
  }

  void ExploreAroundFinalists() {
    for (const auto& [mesh, leads] : std::exchange(unexplored_, {})) {
      const int64_t ranked = explorer_.ranked();
      const bool is_worth_it = leads || ranked * problem_.model.unfolded_ops < kWorkToExploreAll;
      if (is_worth_it && ranked < kMostRankedToExplore && explored_.insert(mesh).second) {
        explorer_.ExploreAround(*mesh);
      }
    }
  }

  const proto::Program& program_;
  const Problem& problem_;
  Explorer& explorer_;
  const FinalsOptions& options_;
  Shortlist shortlist_;
  JobWriter writer_;
  Finals finals_;
  absl::Status first_refusal_;
  // The meshes of the last round's finalists, and whether each took the lead.
  std::vector<std::pair<const MeshLayout*, bool>> unexplored_;
  std::set<const MeshLayout*> explored_;
  double work_ = 0;
  size_t long_shots_ = 0;
};

}  // namespace

absl::StatusOr<Finals> RunFinals(const proto::Program& program, const Problem& problem,
                                 Explorer& explorer, const FinalsOptions& options) {
  if (explorer.candidates().empty()) {
    return Invalid("no mesh of ", problem.devices,
                   " devices has the stages that the job's pipeline settings ask for; give a "
                   "--mesh, or leave more to the search");
  }
  return Judge(program, problem, explorer, options).Run();
}

}  // namespace apcc::search
