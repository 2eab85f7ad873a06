#include <array>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "compiler/profile/outline.h"
#include "compiler/profile/profile_output.h"
#include "support/json_writer.h"

namespace apcc::profile {
namespace {

// An integer, though it may exceed 64 bits.
void WriteCount(JsonWriter& json, std::string_view key, double count) {
  json.Key(key).Literal(absl::StrFormat("%.0f", count));
}

void WriteTimes(JsonWriter& json, const Times& times) {
  json.Field("forward", times.forward);
  json.Field("backward", times.backward);
  json.Field("update", times.update);
}

void WriteCosts(JsonWriter& json, const Profile& profile, const Module& module) {
  const Costs& costs = module.total;
  json.Field("parameters", module.parameter_count);
  json.Field("trained_parameters", module.trained_count);
  WriteCount(json, "macs", costs.forward.macs);
  WriteCount(json, "flops", costs.forward.flops());
  WriteCount(json, "matmul_flops", 2 * costs.forward.macs);
  WriteCount(json, "backward_macs", costs.backward.macs);
  WriteCount(json, "backward_flops", costs.backward.flops());
  json.Field("activation_bytes", costs.activation_bytes);
  json.Field("estimated_seconds", costs.estimated.total());
  json.Key("estimated").Object([&] {
    WriteTimes(json, costs.estimated);
    json.Field("communication", costs.estimated.communication);
  });
  if (!profile.measurement) return;
  json.Field("measured_seconds", costs.measured.kernels());
  json.Key("measured").Object([&] { WriteTimes(json, costs.measured); });
  json.Field("measured_flops_per_second",
             MeasuredFlopsPerSecond(costs).value_or(std::numeric_limits<double>::quiet_NaN()));
}

void WriteRow(JsonWriter& json, const ModuleTree& tree, const MemoryTrace::Row& row) {
  constexpr std::array<std::string_view, 3> kPasses = {"forward", "backward", "weight_gradient"};
  json.Field("name", tree[row.module].path);
  json.Field("pass", kPasses[static_cast<int>(row.pass)]);
  json.Field("leaf", row.is_leaf);
  json.Field("parameter_bytes", row.parameter_bytes);
  json.Field("produced_bytes", row.produced_bytes);
  json.Field("allocated_bytes", row.allocated_bytes);
  json.Field("before_bytes", row.before_bytes);
  json.Field("peak_bytes", row.peak_bytes);
  json.Field("after_bytes", row.after_bytes);
  json.Field("gathered_bytes", row.gathered_bytes);
  json.Field("gathered_live_bytes", row.gathered_live_bytes);
}

void WriteTrace(JsonWriter& json, const ModuleTree& tree, const MemoryTrace& trace) {
  auto write_row = [&](int row) {
    json.Field("name", tree[trace.rows[row].module].path);
    json.Field("row", row);
    json.Field("produced_bytes", trace.rows[row].produced_bytes);
  };
  json.Field("rank", trace.rank);
  json.Field("microbatch", trace.microbatch);
  json.Key("rows").Objects(trace.rows, [&](const auto& row) { WriteRow(json, tree, row); });
  json.Field("peak_bytes", trace.peak_bytes);
  json.Field("arena_bytes", trace.arena_bytes);
  json.Field("parameter_bytes", trace.parameter_bytes);
  json.Field("activation_bytes", trace.activation_bytes);
  json.Field("between_leaves_bytes", trace.between_leaves_bytes);
  json.Field("gathered_forward_bytes", trace.gathered_forward_bytes);
  json.Field("gathered_backward_bytes", trace.gathered_backward_bytes);
  json.Key("top_producers").Objects(trace.top_producers, write_row);
  json.Key("reset_points").Objects(trace.reset_points, write_row);
  json.Field("reset_bytes", trace.reset_bytes);
}

}  // namespace

std::string ProfileJson(const Profile& profile, const ProfileOptions& options) {
  const ModuleTree& tree = profile.tree;
  std::vector<int> shown;
  for (const OutlineEntry& entry : Outline(profile, options, /*fold=*/false)) {
    const bool is_module = entry.kind == OutlineEntry::Kind::kModules;
    if (is_module && entry.depth > 0) shown.push_back(entry.modules.front());
  }
  JsonWriter json;
  json.Object([&] {
    json.Field("world_size", profile.sizes.world);
    json.Field("model_parallel_size", profile.sizes.model);
    json.Field("data_parallel_size", profile.sizes.data);
    json.Field("step_seconds", profile.step_seconds);
    if (profile.measurement) json.Field("measured_step_seconds", profile.measurement->step_seconds);
    WriteCosts(json, profile, tree[ModuleTree::kRoot]);
    json.Key("modules").Objects(shown, [&](int module) {
      json.Field("name", tree[module].path);
      json.Field("class", tree[module].class_name);
      json.Field("depth", tree[module].depth);
      WriteCosts(json, profile, tree[module]);
    });
    if (!options.memory_trace) return;
    json.Key("memory_trace").Objects(profile.memory_traces, [&](const MemoryTrace& trace) {
      WriteTrace(json, tree, trace);
    });
  });
  return std::move(json).Finish();
}

}  // namespace apcc::profile
