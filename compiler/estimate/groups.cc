#include "compiler/estimate/groups.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace apcc {
namespace {

using plan::Collective;
using plan::Plan;

// Empty without one. The stages' meshes lack it.
std::string_view PipelineAxis(const Plan& plan) {
  const proto::Job& job = plan.message().job();
  return job.meshes_size() == 1 ? std::string_view(job.pipeline().axis()) : "";
}

std::string AxisName(const Plan& plan, const Mesh& mesh, size_t axis) {
  const std::string& name = mesh.axes()[axis].name;
  if (plan.meshes().size() == 1 || !PipelineAxis(plan).empty()) return name;
  return absl::StrCat(mesh.name(), ".", name);
}

}  // namespace

std::vector<Mesh::Axis> AllAxes(const Plan& plan) {
  std::vector<Mesh::Axis> axes;
  if (!PipelineAxis(plan).empty()) {
    for (const auto& axis : plan.message().job().meshes(0).axes()) {
      axes.push_back({std::string(axis.name()), axis.size()});
    }
    return axes;
  }
  for (const Mesh& mesh : plan.meshes()) {
    for (size_t a = 0; a < mesh.axes().size(); ++a) {
      axes.push_back({AxisName(plan, mesh, a), mesh.axes()[a].size});
    }
  }
  return axes;
}

std::vector<std::string> AxisNames(const Plan& plan, const Collective& collective) {
  const Mesh& mesh = plan.meshes()[collective.mesh];
  if (!PipelineAxis(plan).empty() &&
      !plan.shardings()[collective.moves[0].to].mesh.Contains(mesh.ranks().front())) {
    return {std::string(PipelineAxis(plan))};
  }
  std::vector<std::string> names;
  for (int a = 0; a < std::ssize(mesh.axes()); ++a) {
    if (std::ranges::count(collective.axes, a, &AxisRef::axis) > 0) {
      names.push_back(AxisName(plan, mesh, a));
    }
  }
  return names;
}

bool MeetsOtherRanks(const Collective& collective, int64_t rank) {
  auto remote = [&](const Message& message) { return message.peer != rank; };
  return collective.group.size() > 1 || std::ranges::any_of(collective.moves[0].sends, remote) ||
         std::ranges::any_of(collective.moves[0].receives, remote);
}

}  // namespace apcc
