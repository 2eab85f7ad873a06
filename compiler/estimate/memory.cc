#include "compiler/estimate/memory.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "compiler/estimate/memory_advice.h"
#include "compiler/estimate/value_names.h"

namespace apcc {
namespace {

std::vector<LiveValues> LiveAtPeak(const std::vector<HeldValue>& values, const LiveBytes& live,
                                   const ValueNames& names) {
  std::map<std::pair<MemoryKind, ValueFamily::Key>, std::pair<ValueFamily, LiveValues>> families;
  for (const HeldValue& value : values) {
    const int64_t copies = live.CopiesAt(value, live.Peak());
    if (copies == 0 || value.bytes == 0) continue;
    const std::string name = names.Of(value);
    auto& [family, sum] = families[{value.kind, ValueFamily::KeyOf(name, value.module)}];
    family.Add(name, value.module);
    sum.count += copies;
    sum.bytes += copies * value.bytes;
  }
  std::vector<LiveValues> list;
  list.reserve(families.size());
  for (const auto& [key, entry] : families) {
    const auto& [family, sum] = entry;
    list.push_back({family.Name(), family.Module(), key.first, sum.count, sum.bytes});
  }
  std::ranges::stable_sort(list, std::greater(), &LiveValues::bytes);
  return list;
}

void DescribePeak(const plan::RankProgram& program, const HeldValues& held, const ValueNames& names,
                  StageMemory& stage) {
  const LiveBytes live(program, held.values);
  stage.peak = live.Peak();
  stage.at_peak = live.At(stage.peak);
  stage.live = LiveAtPeak(held.values, live, names);
  if (program.schedule.empty()) return;
  const plan::Section& section = program.sections[program.schedule[stage.peak.call].section];
  stage.peak_section = section.name;
  if (section.instructions.empty()) return;
  stage.peak_name = section.instructions[stage.peak.instruction].name;
  stage.peak_module = section.instructions[stage.peak.instruction].module;
}

}  // namespace

const StageMemory& MemoryEstimate::Fullest() const {
  return *std::ranges::max_element(stages, {}, &StageMemory::arena_bytes);
}

const StageMemory& MemoryEstimate::Tightest() const {
  return *std::ranges::max_element(stages, {}, &StageMemory::ExcessBytes);
}

absl::StatusOr<MemoryEstimate> ExplainMemory(const plan::Plan& plan, const Cluster& cluster) {
  // By stage. The first rank has the largest shards.
  std::map<int, std::pair<int64_t, StageMemory>> stages;
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) {
    const int index = plan.StageOf(rank);
    const StageMemory own{index, rank, cluster.memory_bytes(rank),
                          plan.message().stages(index).arena_bytes()};
    StageMemory& stage = stages.try_emplace(index, rank, own).first->second.second;
    if (own.device_bytes < stage.device_bytes) stage = own;
  }
  const bool fits = std::ranges::all_of(
      stages, [](const auto& entry) { return entry.second.second.ExcessBytes() <= 0; });

  const ValueNames names(plan.message());
  MemoryEstimate memory;
  std::vector<plan::RankProgram> programs;
  for (auto& [index, entry] : stages) {
    auto& [first_rank, stage] = entry;
    ABSL_ASSIGN_OR_RETURN(plan::RankProgram program, plan.Specialize(first_rank));
    DescribePeak(program, HeldValues::Of(plan, program), names, stage);
    if (!fits) programs.push_back(std::move(program));
    memory.stages.push_back(std::move(stage));
  }
  if (!fits) memory.advice = AdviseOnMemory(plan, memory.stages, programs);
  return memory;
}

}  // namespace apcc
