#include "compiler/search/job_writer.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/search/block_patterns.h"
#include "ir/layout/layout_text.h"

namespace apcc::search {
namespace {

const char* RoleOf(const MeshAxis& axis) {
  if (axis.holds_stages) return "pp";
  if (axis.layout->splits_batch) return "dp";
  if (axis.layout->splits_parameters) return "tp";
  return axis.layout->splits_inputs ? "cp" : "copy";
}

MeshLayout Named(MeshLayout mesh) {
  for (MeshAxis& axis : mesh) {
    for (int number = 1; axis.name.empty(); ++number) {
      const std::string name = number == 1 ? RoleOf(axis) : absl::StrCat(RoleOf(axis), number);
      if (std::ranges::count(mesh, name, &MeshAxis::name) == 0) axis.name = name;
    }
  }
  return mesh;
}

std::string SpecOf(const Shape& shape, int node, const MeshLayout& layout, const Mesh& mesh) {
  std::vector<std::string> entries;
  for (int d = 0; d < std::ssize(shape); ++d) {
    std::vector<std::pair<Place, AxisRef>> splits;
    Axes axes;
    bool is_plain = true;
    for (int a = 0; a < std::ssize(layout); ++a) {
      if (layout[a].layout == nullptr || layout[a].layout->ops[node].place.dim != d) continue;
      splits.emplace_back(layout[a].layout->ops[node].place, mesh.WholeAxis(a));
      axes.push_back(mesh.WholeAxis(a));
      is_plain &= layout[a].layout->ops[node].is_plain;
    }
    if (const std::optional<DimLayout> exact =
            is_plain ? std::nullopt : DimWith(shape[d], splits)) {
      const std::string bracketed = FormatSharding({mesh, {*exact}});
      entries.push_back(bracketed.substr(1, bracketed.size() - 2));
    } else {
      entries.push_back(axes.empty() ? "_" : FormatAxes(mesh, axes));
    }
  }
  return absl::StrJoin(entries, ",");
}

void WriteSettings(const Model& model, const Settings& settings, int64_t workers, proto::Job& job) {
  if (settings.microbatches > 1) job.mutable_microbatches()->set_count(settings.microbatches);
  if (workers > 1 && job.pipeline().table().empty()) {
    job.mutable_pipeline()->set_schedule(settings.schedule);
    if (settings.virtual_stages > 1)
      job.mutable_pipeline()->set_virtual_stages(settings.virtual_stages);
  }
  if (settings.zero > 0) job.mutable_zero()->set_stage(settings.zero);
  if (settings.zero_within_node) job.mutable_zero()->set_within_node(true);
  for (const std::string& pattern : BlockPatterns(model, settings.gathered_blocks)) {
    proto::ModuleSettings* module = job.add_modules();
    module->set_pattern(pattern);
    module->set_zero_stage(3);
  }
}

void WriteRecomputation(const Model& model, const Outlook& outlook, proto::Job& job) {
  // The fewer blocks are the exceptions.
  const bool most_do_more = 2 * outlook.blocks > std::ssize(model.blocks);
  const proto::Recompute usual = most_do_more ? outlook.more : outlook.recompute;
  if (usual != proto::RECOMPUTE_NONE) job.set_recompute(usual);
  if (usual == proto::RECOMPUTE_FULL) job.set_lean_recompute(true);
  for (const std::string& pattern : BlockPatterns(model, outlook.blocks, most_do_more)) {
    proto::ModuleSettings* module = job.add_modules();
    module->set_pattern(pattern);
    module->set_recompute(most_do_more ? outlook.recompute : outlook.more);
  }
}

// Only where they are not the default ones.
void WriteZeroAxes(const MeshLayout& mesh, proto::Job& job) {
  if (job.zero().stage() == 0 || !job.zero().axes().empty() ||
      std::ranges::none_of(mesh, [](const MeshAxis& axis) {
        return axis.layout != nullptr && axis.layout->splits_inputs && !axis.layout->TakesZero();
      })) {
    return;
  }
  for (const MeshAxis& axis : mesh) {
    if (axis.layout != nullptr && axis.layout->TakesZero()) job.mutable_zero()->add_axes(axis.name);
  }
}

}  // namespace

void JobWriter::WriteSpecs(const MeshLayout& layout, proto::Job& job) {
  std::vector<Mesh::Axis> axes;
  std::set<int> annotated;
  for (const MeshAxis& axis : layout) {
    axes.push_back({axis.name, axis.size});
    if (axis.layout != nullptr)
      annotated.insert(axis.layout->annotated.begin(), axis.layout->annotated.end());
  }
  // Compile reports an axis's name that will not do.
  const absl::StatusOr<Mesh> mesh = Mesh::Create("mesh", std::move(axes));
  if (!mesh.ok()) return;
  absl::flat_hash_map<std::string, std::string> specs;
  for (const int node : annotated) {
    const std::string spec = SpecOf(problem_.model.graph[node].shape, node, layout, *mesh);
    for (const std::string& name : problem_.model.ops[node].names) specs[name] = spec;
  }
  // The user's come last, and so win.
  job.clear_shard();
  for (const auto& [pattern, spec] : patterns_.Cover(specs)) {
    proto::ValueAnnotation* annotation = job.add_shard();
    annotation->set_pattern(pattern);
    annotation->set_spec(spec);
  }
  job.mutable_shard()->MergeFrom(problem_.job.shard());
}

proto::Job JobWriter::Write(const Candidate& candidate, const Outlook& outlook) {
  proto::Job job = problem_.job;
  job.clear_search();
  job.clear_modules();
  WriteSettings(problem_.model, candidate.settings, WorkersOf(*candidate.mesh), job);
  WriteRecomputation(problem_.model, outlook, job);
  job.mutable_modules()->MergeFrom(problem_.job.modules());
  if (job.meshes_size() > 1) return job;

  const MeshLayout mesh = Named(*candidate.mesh);
  if (job.meshes().empty() && !mesh.empty()) job.add_meshes();
  for (const MeshAxis& axis : mesh) {
    if (problem_.job.meshes().empty()) {
      proto::Mesh::Axis* added = job.mutable_meshes(0)->add_axes();
      added->set_name(axis.name);
      added->set_size(axis.size);
    }
    if (axis.holds_stages) job.mutable_pipeline()->set_axis(axis.name);
    if (axis.layout != nullptr && axis.layout->strategy.sequence_parallel)
      job.set_sequence_parallel(axis.name);
  }
  WriteSpecs(mesh, job);
  if (!problem_.job.zero().has_stage()) WriteZeroAxes(mesh, job);
  return job;
}

}  // namespace apcc::search
