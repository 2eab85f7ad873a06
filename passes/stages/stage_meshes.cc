#include "passes/stages/stage_meshes.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace apcc::stages {
namespace {

Mesh SliceOf(const Mesh& mesh, int axis, int64_t index, std::string name) {
  std::vector<Mesh::Axis> axes = mesh.axes();
  const int64_t size = axes[axis].size;
  int64_t inner = 1;
  for (size_t a = axis + 1; a < axes.size(); ++a) inner *= axes[a].size;
  axes.erase(axes.begin() + axis);
  std::vector<int64_t> ranks;
  for (int64_t start = index * inner; start < mesh.size(); start += size * inner) {
    ranks.insert(ranks.end(), mesh.ranks().begin() + start, mesh.ranks().begin() + start + inner);
  }
  return Mesh::Create(std::move(name), std::move(axes), std::move(ranks)).value();
}

int VirtualStages(const proto::Pipeline& pipeline) {
  if (pipeline.virtual_stages() > 0) return pipeline.virtual_stages();
  return pipeline.schedule() == proto::Pipeline::INTERLEAVED ? 2 : 1;
}

}  // namespace

int WorkerCount(const Mesh& mesh, const proto::Pipeline& pipeline) {
  const std::optional<int> axis = mesh.FindAxis(pipeline.axis());
  return axis ? static_cast<int>(mesh.axes()[*axis].size) : 1;
}

std::vector<Mesh> LayoutMeshes(absl::Span<const Mesh> meshes, const proto::Pipeline& pipeline) {
  const Mesh& mesh = meshes.front();
  if (WorkerCount(mesh, pipeline) == 1) return {meshes.begin(), meshes.end()};
  return {SliceOf(mesh, mesh.FindAxis(pipeline.axis()).value_or(0), 0, mesh.name())};
}

int64_t StageCount(const Mesh& mesh, const proto::Pipeline& pipeline) {
  return int64_t{WorkerCount(mesh, pipeline)} * VirtualStages(pipeline);
}

std::vector<Mesh> StageMeshes(const Mesh& mesh, const proto::Pipeline& pipeline) {
  const int axis = mesh.FindAxis(pipeline.axis()).value_or(0);
  const int workers = WorkerCount(mesh, pipeline);
  std::vector<Mesh> meshes;
  meshes.reserve(StageCount(mesh, pipeline));
  for (int64_t stage = 0; stage < StageCount(mesh, pipeline); ++stage) {
    meshes.push_back(SliceOf(mesh, axis, stage % workers, absl::StrCat("stage", stage)));
  }
  return meshes;
}

}  // namespace apcc::stages
