#include "compiler/profile/plan_modules.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/layout/layout_text.h"

namespace apcc::profile {
namespace {

double& TimeOf(Times& times, proto::Section::Kind section, const proto::Instruction& instruction) {
  if (instruction.has_collective()) return times.communication;
  if (section == proto::Section::UPDATE) return times.update;
  const bool is_backward =
      section == proto::Section::BACKWARD || section == proto::Section::WEIGHT_GRADIENT;
  return is_backward ? times.backward : times.forward;
}

// By module.
std::vector<Times> TimesOfRank(const plan::Plan& plan, const RankSeconds& seconds,
                               absl::Span<const int> modules, int count) {
  std::vector<Times> times(count);
  const proto::Stage& stage = plan.message().stages(plan.StageOf(seconds.rank));
  for (int s = 0; s < stage.sections_size(); ++s) {
    const proto::Section& section = stage.sections(s);
    for (int i = 0; i < section.instructions_size(); ++i) {
      const proto::Instruction& instruction = section.instructions(i);
      auto charge = [&](int origin, double share) {
        const int module = modules.empty() ? ModuleTree::kRoot : modules[origin];
        TimeOf(times[module], section.kind(), instruction) += share * seconds.sections[s][i];
      };
      double ops = 0;
      for (const proto::Fused::Part& part : instruction.fused().parts()) ops += part.ops();
      for (const proto::Fused::Part& part : instruction.fused().parts()) {
        charge(part.origin(), part.ops() / ops);
      }
      if (ops == 0) charge(instruction.origin(), 1);
    }
  }
  return times;
}

// Keeps, for each stage, the times of the rank whose kernels take longest.
class SlowestRanks {
 public:
  void Offer(int stage, std::vector<Times> times) {
    double kernels = 0;
    for (const Times& each : times) kernels += each.kernels();
    auto& [most, kept] = stages_[stage];
    if (!kept.empty() && kernels <= most) return;
    most = kernels;
    kept = std::move(times);
  }

  void AddTo(ModuleTree& tree, Times Costs::* field) const {
    for (const auto& [stage, slowest] : stages_) {
      for (int i = 0; i < tree.size(); ++i) tree[i].own.*field += slowest.second[i];
    }
  }

 private:
  std::map<int, std::pair<double, std::vector<Times>>> stages_;
};

// In the order of the forward pass. Returns whether the nodes have module paths.
bool AddModules(const proto::Plan& plan, ModuleTree& tree) {
  absl::flat_hash_set<std::string_view> tensors;
  for (const proto::Tensor& tensor : plan.tensors()) tensors.insert(tensor.name());
  std::vector<const proto::Origin*> nodes;
  for (const proto::ValueLayout& value : plan.values()) {
    const proto::Origin& origin = plan.origins(value.origin());
    if (!tensors.contains(origin.name())) nodes.push_back(&origin);
  }
  for (const proto::Origin* node : nodes) tree.Add(node->module());
  if (tree.size() > 1) return true;
  for (const proto::Origin* node : nodes) tree.Add(PathOfNodeName(node->name()));
  return false;
}

}  // namespace

ModuleTree ModulesOfPlan(const plan::Plan& plan, const StepTrace& step) {
  const proto::Plan& message = plan.message();
  ModuleTree tree;
  const bool has_paths = AddModules(message, tree);
  absl::flat_hash_set<std::string_view> added;
  for (const proto::Tensor& tensor : message.tensors()) {
    if (tensor.role() != proto::Tensor::PARAMETER || !added.insert(tensor.name()).second) continue;
    const Sharding& layout = plan.shardings()[tensor.sharding()];
    std::vector<std::string> names(tensor.aliases().begin(), tensor.aliases().end());
    names.push_back(tensor.name());
    tree.AddParameter(
        {tensor.name(), ElementCount(layout.shape()), tensor.trained(), FormatSharding(layout)},
        names, {});
  }
  std::vector<int> modules = ModulesOfOrigins(plan, tree);
  for (int i = 0; !has_paths && i < message.origins_size(); ++i) {
    modules[i] = tree.Find(PathOfNodeName(message.origins(i).name())).value_or(modules[i]);
  }
  AddEstimatedTimes(plan, step, modules, tree);
  tree.AddUp();
  return tree;
}

void AddEstimatedTimes(const plan::Plan& plan, const StepTrace& step, absl::Span<const int> modules,
                       ModuleTree& tree) {
  SlowestRanks slowest;
  for (const int64_t rank : step.classes().representatives) {
    RankSeconds seconds{rank};
    for (const std::vector<StepTrace::Sum>& sums : step.SumsOf(rank)) {
      std::vector<double>& section = seconds.sections.emplace_back();
      for (const StepTrace::Sum& sum : sums) section.push_back(sum.exposed_seconds);
    }
    slowest.Offer(plan.StageOf(rank), TimesOfRank(plan, seconds, modules, tree.size()));
  }
  slowest.AddTo(tree, &Costs::estimated);
}

void AddMeasuredTimes(const plan::Plan& plan, absl::Span<const RankSeconds> ranks,
                      absl::Span<const int> modules, ModuleTree& tree) {
  SlowestRanks slowest;
  for (const RankSeconds& seconds : ranks) {
    std::vector<Times> times = TimesOfRank(plan, seconds, modules, tree.size());
    for (int i = 0; i < tree.size(); ++i) {
      times[i].communication = 0;
      tree[i].own.measured_rank_seconds += seconds.ranks * (times[i].forward + times[i].backward);
    }
    slowest.Offer(plan.StageOf(seconds.rank), std::move(times));
  }
  slowest.AddTo(tree, &Costs::measured);
}

std::vector<int> ModulesOfOrigins(const plan::Plan& plan, const ModuleTree& tree) {
  absl::flat_hash_map<std::string_view, int> owners;
  for (const Parameter& parameter : tree.parameters()) {
    owners[parameter.name] = parameter.modules.front();
  }
  std::vector<int> modules;
  for (const proto::Origin& origin : plan.message().origins()) {
    const auto owner = owners.find(origin.name());
    modules.push_back(owner != owners.end() ? owner->second : tree.FindNearest(origin.module()));
  }
  return modules;
}

}  // namespace apcc::profile
