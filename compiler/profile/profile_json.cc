#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "compiler/profile/outline.h"
#include "compiler/profile/profile_output.h"
#include "support/json.h"

namespace apcc::profile {
namespace {

// An integer, unless it exceeds 64 bits.
Json CountJson(double count) {
  return count < 0x1p64 ? Json(static_cast<uint64_t>(std::nearbyint(count))) : Json(count);
}

Json TimesJson(const Times& times) {
  return {{"forward", times.forward}, {"backward", times.backward}, {"update", times.update}};
}

void AddCosts(const Profile& profile, const Module& module, Json& json) {
  const Costs& costs = module.total;
  json["parameters"] = module.parameter_count;
  json["trained_parameters"] = module.trained_count;
  json["macs"] = CountJson(costs.forward.macs);
  json["flops"] = CountJson(costs.forward.flops());
  json["matmul_flops"] = CountJson(2 * costs.forward.macs);
  json["backward_macs"] = CountJson(costs.backward.macs);
  json["backward_flops"] = CountJson(costs.backward.flops());
  json["activation_bytes"] = costs.activation_bytes;
  json["estimated_seconds"] = costs.estimated.total();
  json["estimated"] = TimesJson(costs.estimated);
  json["estimated"]["communication"] = costs.estimated.communication;
  if (!profile.measurement) return;
  json["measured_seconds"] = costs.measured.kernels();
  json["measured"] = TimesJson(costs.measured);
  json["measured_flops_per_second"] =
      MeasuredFlopsPerSecond(costs).value_or(std::numeric_limits<double>::quiet_NaN());
}

Json RowJson(const ModuleTree& tree, const MemoryTrace::Row& row) {
  constexpr std::array<std::string_view, 3> kPasses = {"forward", "backward", "weight_gradient"};
  return {{"name", tree[row.module].path},
          {"pass", kPasses[static_cast<int>(row.pass)]},
          {"leaf", row.is_leaf},
          {"parameter_bytes", row.parameter_bytes},
          {"produced_bytes", row.produced_bytes},
          {"allocated_bytes", row.allocated_bytes},
          {"before_bytes", row.before_bytes},
          {"peak_bytes", row.peak_bytes},
          {"after_bytes", row.after_bytes},
          {"gathered_bytes", row.gathered_bytes},
          {"gathered_live_bytes", row.gathered_live_bytes}};
}

Json TraceJson(const ModuleTree& tree, const MemoryTrace& trace) {
  auto references = [&](const std::vector<int>& indices) {
    Json list = Json::array();
    for (const int row : indices) {
      list.push_back({{"name", tree[trace.rows[row].module].path},
                      {"row", row},
                      {"produced_bytes", trace.rows[row].produced_bytes}});
    }
    return list;
  };
  Json rows = Json::array();
  for (const MemoryTrace::Row& row : trace.rows) rows.push_back(RowJson(tree, row));
  return {{"rank", trace.rank},
          {"microbatch", trace.microbatch},
          {"rows", rows},
          {"peak_bytes", trace.peak_bytes},
          {"arena_bytes", trace.arena_bytes},
          {"parameter_bytes", trace.parameter_bytes},
          {"activation_bytes", trace.activation_bytes},
          {"between_leaves_bytes", trace.between_leaves_bytes},
          {"gathered_forward_bytes", trace.gathered_forward_bytes},
          {"gathered_backward_bytes", trace.gathered_backward_bytes},
          {"top_producers", references(trace.top_producers)},
          {"reset_points", references(trace.reset_points)},
          {"reset_bytes", trace.reset_bytes}};
}

Json ModulesJson(const Profile& profile, const ProfileOptions& options) {
  Json modules = Json::array();
  for (const OutlineEntry& entry : Outline(profile, options, /*fold=*/false)) {
    if (entry.kind != OutlineEntry::Kind::kModules || entry.depth == 0) continue;
    const Module& module = profile.tree[entry.modules.front()];
    modules.push_back(
        {{"name", module.path}, {"class", module.class_name}, {"depth", module.depth}});
    AddCosts(profile, module, modules.back());
  }
  return modules;
}

}  // namespace

std::string ProfileJson(const Profile& profile, const ProfileOptions& options) {
  Json json = {{"world_size", profile.sizes.world},
               {"model_parallel_size", profile.sizes.model},
               {"data_parallel_size", profile.sizes.data},
               {"step_seconds", profile.step_seconds}};
  if (profile.measurement) json["measured_step_seconds"] = profile.measurement->step_seconds;
  AddCosts(profile, profile.tree[ModuleTree::kRoot], json);
  json["modules"] = ModulesJson(profile, options);
  if (options.memory_trace) {
    Json& traces = json["memory_trace"] = Json::array();
    for (const MemoryTrace& trace : profile.memory_traces) {
      traces.push_back(TraceJson(profile.tree, trace));
    }
  }
  return PrintableJsonLine(json);
}

}  // namespace apcc::profile
