// The busiest rank's step, by activity and by operation.
#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "compiler/estimate/time_model.h"
#include "compiler/report/sections.h"
#include "ir/plan/names.h"
#include "support/names/name_family.h"

namespace apcc::report {
namespace {

constexpr size_t kMostOperations = 40;

std::string_view ActivityOf(const plan::Section& section, const plan::Instruction& instruction) {
  if (std::holds_alternative<plan::Collective>(instruction.operation)) return "communication";
  if (instruction.recomputed) return "recomputation";
  if (std::holds_alternative<plan::Attention>(instruction.operation)) return "attention";
  if (MatMulFlops(instruction) > 0) return "products";
  return section.name == "update" ? "update" : "other";
}

// Like instructions of repeated layers.
struct Operation {
  std::string_view activity;
  std::string name;
  NameFamily places;
  double seconds = 0;
};

std::vector<Operation> OperationsOf(const plan::RankProgram& program, const StepTrace::Sums& sums) {
  std::vector<Operation> operations;
  std::map<std::tuple<std::string_view, std::string, NameFamily::Key>, size_t> indices;
  for (size_t s = 0; s < sums.size(); ++s) {
    for (size_t i = 0; i < sums[s].size(); ++i) {
      if (sums[s][i].exposed_seconds <= 0) continue;
      const plan::Instruction& instruction = program.sections[s].instructions[i];
      const std::string& place = instruction.module.empty() ? instruction.name : instruction.module;
      const std::string_view activity = ActivityOf(program.sections[s], instruction);
      const std::string name = plan::OperationName(instruction, program.rank);
      const auto [index, is_new] =
          indices.try_emplace({activity, name, NameFamily::KeyOf(place)}, operations.size());
      if (is_new) operations.push_back({activity, name});
      operations[index->second].places.Add(place);
      operations[index->second].seconds += sums[s][i].exposed_seconds;
    }
  }
  std::ranges::stable_sort(operations, std::greater(), &Operation::seconds);
  return operations;
}

}  // namespace

Json TimeData(const StepTrace& step) {
  const int64_t rank = step.BusiestRank();
  const std::vector<Operation> operations = OperationsOf(step.ProgramOf(rank), step.SumsOf(rank));
  std::map<std::string_view, double> activities;
  double busy = 0;
  for (const Operation& operation : operations) {
    activities[operation.activity] += operation.seconds;
    busy += operation.seconds;
  }
  activities["waiting"] = std::max(0.0, step.step_seconds() - busy);

  Json by_activity = Json::object();
  for (const auto& [activity, seconds] : activities) by_activity[activity] = Rounded(seconds);
  Json costliest = Json::array();
  for (const Operation& operation : absl::MakeSpan(operations).subspan(0, kMostOperations)) {
    costliest.push_back({{"activity", operation.activity},
                         {"operation", operation.name},
                         {"place", operation.places.Text()},
                         {"seconds", Rounded(operation.seconds)}});
  }
  return {{"rank", rank}, {"activities", by_activity}, {"operations", costliest}};
}

}  // namespace apcc::report
