#include "compiler/search/open_settings.h"

#include <algorithm>
#include <set>

#include "compiler/job/validate_pipeline.h"
#include "support/rounding.h"

namespace apcc::search {
namespace {

using proto::Pipeline;

constexpr int64_t kMostCalls = 1 << 17;

std::vector<Settings> Schedules(const proto::Job& job, int64_t workers) {
  const Pipeline& given = job.pipeline();
  const int least = given.schedule() == Pipeline::INTERLEAVED ? 2 : 1;
  std::vector<int> laps = {given.virtual_stages() > 0 ? given.virtual_stages() : least};
  if (workers == 1 || !given.table().empty())
    return {{.schedule = given.schedule(), .virtual_stages = laps[0]}};
  if (given.virtual_stages() == 0 && job.meshes_size() <= 1) {
    for (int more = least + 1; more <= kMostVirtualStages; ++more) laps.push_back(more);
  }
  int last_stage = 0;
  for (const proto::ModuleSettings& module : job.modules())
    last_stage = std::max(last_stage, module.stage());

  std::vector<Settings> schedules;
  for (const int count : laps) {
    if (workers * count <= last_stage) continue;
    if (given.schedule() != Pipeline::SCHEDULE_UNSPECIFIED) {
      schedules.push_back({.schedule = given.schedule(), .virtual_stages = count});
      continue;
    }
    schedules.push_back({.schedule = count > 1 ? Pipeline::INTERLEAVED : Pipeline::ONE_F_ONE_B,
                         .virtual_stages = count});
    if (job.has_optimizer() && (count == 1 || !job.no_overlap())) {
      schedules.push_back({.schedule = Pipeline::ZERO_BUBBLE, .virtual_stages = count});
    }
  }
  return schedules;
}

}  // namespace

std::vector<Settings> OpenSettings(const Problem& problem, int64_t workers,
                                   const Forecaster& forecaster) {
  const proto::Job& job = problem.job;
  std::vector<int> stages = {job.zero().stage()};
  if (!job.zero().has_stage() && forecaster.CanShard()) {
    stages = job.has_optimizer() ? std::vector{0, 1, 2, 3} : std::vector{0, 3};
  }
  const int blocks = static_cast<int>(problem.model.blocks.size());
  const bool mixes = stages.size() > 2 && workers == 1 && blocks > 1 &&
                     std::ranges::none_of(job.modules(), &proto::ModuleSettings::has_zero_stage);
  const bool groups =
      forecaster.CanShardWithinNode() && job.zero().group_case() == proto::Zero::GROUP_NOT_SET;

  std::vector<Settings> open;
  for (Settings settings : Schedules(job, workers)) {
    for (const int stage : stages) {
      settings.zero = stage;
      open.push_back(settings);
      if (stage > 0 && groups) open.emplace_back(settings).zero_within_node = true;
      if (stage != 2 || !mixes) continue;
      for (const int gathered : std::set{blocks / 4, blocks / 2, 3 * blocks / 4}) {
        if (gathered > 0) open.emplace_back(settings).gathered_blocks = gathered;
      }
    }
  }
  return open;
}

std::vector<int> MicrobatchCounts(const Problem& problem, int64_t batch_ways) {
  const int given = problem.job.microbatches().count();
  if (given > 0 || !problem.model.takes_microbatches || !problem.job.pipeline().table().empty())
    return {std::max(given, 1)};
  const int64_t rows = DivideUp(problem.model.batch, batch_ways);
  std::vector<int64_t> sizes;
  auto add = [&](int64_t size, double apart) {
    if (std::ranges::none_of(sizes, [&](int64_t known) {
          return static_cast<double>(std::max(known, size)) <
                 apart * static_cast<double>(std::min(known, size));
        })) {
      sizes.push_back(size);
    }
  };
  sizes.push_back(rows);
  for (const int64_t size : Divisors(rows)) add(size, 1.3);
  for (int64_t size = 2; size < rows; size *= 2) add(size, 1.6);

  std::set<int> counts;
  for (const int64_t size : sizes) {
    counts.insert(static_cast<int>(std::min<int64_t>(DivideUp(rows, size), kMaxMicrobatches)));
  }
  return {counts.begin(), counts.end()};
}

bool IsWorthCompiling(const Problem& problem, int64_t workers, const Settings& settings) {
  return problem.job.microbatches().count() > 0 ||
         workers * settings.virtual_stages * settings.microbatches <= kMostCalls;
}

}  // namespace apcc::search
