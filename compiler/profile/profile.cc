#include "compiler/profile/profile.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "compiler/profile/calls.h"
#include "compiler/profile/model_facts.h"
#include "ir/cluster/cluster.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::profile {
namespace {

constexpr int kTopProducers = 5;

void AddParameters(const ModelFacts& facts, absl::Span<const int> node_modules, ModuleTree& tree) {
  std::vector<std::vector<int>> readers(facts.parameters.size());
  for (size_t n = 0; n < facts.nodes.size(); ++n) {
    for (const int parameter : facts.nodes[n].parameters) {
      readers[parameter].push_back(node_modules[n]);
    }
  }
  for (size_t p = 0; p < readers.size(); ++p) {
    const ParameterFacts& parameter = facts.parameters[p];
    tree.AddParameter({parameter.names[0], parameter.elements, parameter.trained}, parameter.names,
                      readers[p]);
    tree[tree.parameters().back().modules.front()].own.backward += parameter.backward;
  }
}

void AddWork(const ModelFacts& facts, absl::Span<const int> node_modules,
             const ValueLayouts& layouts, ModuleTree& tree) {
  for (size_t n = 0; n < facts.nodes.size(); ++n) {
    tree[node_modules[n]].own.forward += facts.nodes[n].forward;
    tree[node_modules[n]].own.backward += facts.nodes[n].backward;
  }
  for (const ModuleCall& call : FindCalls(facts, tree, node_modules)) {
    for (const int value : call.results) {
      tree[call.module].own.activation_bytes += layouts.WholeBytes(value);
    }
  }
}

absl::Status Ignore(const std::string& pattern, ModuleTree& tree) {
  std::set<std::string> names;
  bool any = false;
  for (int i = ModuleTree::kRoot + 1; i < tree.size(); ++i) {
    for (const std::string& name : {tree[i].path, tree[i].class_name}) {
      if (name.empty()) continue;
      names.insert(name);
      if (!MatchesGlob(pattern, name)) continue;
      tree.Ignore(i);
      any = true;
    }
  }
  if (any) return absl::OkStatus();
  return Invalid("--ignore: the pattern ", Quoted(pattern), " matches no module's path or class",
                 DidYouMean(pattern, std::vector(names.begin(), names.end())));
}

// A node's instructions go where the node went, whatever module the file names.
std::vector<int> ModulesOfOrigins(const plan::Plan& plan, const ModelFacts& facts,
                                  absl::Span<const int> node_modules, const ModuleTree& tree) {
  std::vector<int> modules = ModulesOfOrigins(plan, tree);
  const std::vector<int> nodes = NodesOfOrigins(plan.message(), facts);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i] >= 0) modules[i] = node_modules[nodes[i]];
  }
  return modules;
}

std::vector<int64_t> FirstRankOfEachStage(const plan::Plan& plan) {
  std::vector<int64_t> ranks;
  std::set<int> stages;
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) {
    if (stages.insert(plan.StageOf(rank)).second) ranks.push_back(rank);
  }
  return ranks;
}

absl::StatusOr<std::vector<MemoryTrace>> TraceRanks(const TracedModel& model,
                                                    const ProfileOptions& options) {
  if (options.rank >= model.plan.world_size()) {
    return Invalid("--rank ", *options.rank, ": the plan's ranks are 0 to ",
                   model.plan.world_size() - 1);
  }
  std::vector<MemoryTrace> traces;
  for (const int64_t rank :
       options.rank ? std::vector{*options.rank} : FirstRankOfEachStage(model.plan)) {
    ABSL_ASSIGN_OR_RETURN(traces.emplace_back(),
                          TraceMemory(model, rank, options.top.value_or(kTopProducers)));
  }
  return traces;
}

}  // namespace

absl::StatusOr<Profile> ProfileModel(const proto::Program& program, const proto::Job& job,
                                     const plan::Plan& plan, const ProfileOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const ModelFacts facts, FindModelFacts(program, job));
  const ValueLayouts layouts(facts, plan);
  Profile profile{.trains = job.has_optimizer(),
                  .microbatches = std::max(plan.message().job().microbatches().count(), 1),
                  .stages = plan.message().stages_size(),
                  .sizes = FindParallelSizes(facts, layouts, plan),
                  .device = plan.message().cluster().device().name()};
  ModuleTree& tree = profile.tree;
  const std::vector<int> node_modules = AddNodeModules(facts, tree);
  AddParameters(facts, node_modules, tree);
  AddWork(facts, node_modules, layouts, tree);
  for (const std::string& pattern : options.ignored) ABSL_RETURN_IF_ERROR(Ignore(pattern, tree));

  if (options.memory_trace) {
    const std::vector<ModuleCall> calls = FindCalls(facts, tree, node_modules, options.depth);
    ABSL_ASSIGN_OR_RETURN(profile.memory_traces,
                          TraceRanks({plan, facts, layouts, tree, calls}, options));
  }

  const std::vector<int> origin_modules = ModulesOfOrigins(plan, facts, node_modules, tree);
  ABSL_ASSIGN_OR_RETURN(const Cluster cluster, Cluster::Create(plan.message().cluster()));
  ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
  profile.step_seconds = step.step_seconds();
  AddEstimatedTimes(plan, step, origin_modules, tree);
  if (options.measure) {
    ABSL_ASSIGN_OR_RETURN(profile.measurement, options.measure());
    AddMeasuredTimes(plan, profile.measurement->ranks, origin_modules, tree);
  }
  tree.AddUp();
  return profile;
}

double SecondsOf(const Profile& profile, const Costs& costs) {
  return profile.measurement ? costs.measured.kernels() : costs.estimated.total();
}

std::optional<double> MeasuredFlopsPerSecond(const Costs& costs) {
  const double flops = costs.forward.flops() + costs.backward.flops();
  if (flops == 0 || costs.measured_rank_seconds == 0) return std::nullopt;
  return flops / costs.measured_rank_seconds;
}

}  // namespace apcc::profile
