#include "ir/plan/rank_features.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "ir/layout/layout_proto.h"

namespace apcc::plan {
namespace {

// For each mesh, the first that differs from it only by name, as virtual stages do.
std::vector<int> FirstAlike(const std::vector<Mesh>& meshes) {
  std::vector<int> firsts;
  for (const Mesh& mesh : meshes) {
    const auto first = std::ranges::find_if(meshes, [&](const Mesh& other) {
      return other.ranks() == mesh.ranks() && other.axes() == mesh.axes();
    });
    firsts.push_back(static_cast<int>(first - meshes.begin()));
  }
  return firsts;
}

}  // namespace

RankFeatures::RankFeatures(const Plan& plan, bool with_startup)
    : first_alike_(FirstAlike(plan.meshes())) {
  const proto::Plan& message = plan.message();
  for (const proto::Extent& extent : message.extents()) {
    AddFactor(extent.mesh(), *FactorFromProto(extent.factor(), plan.meshes()[extent.mesh()]));
  }
  for (int i = 0; i < message.shardings_size(); ++i) {
    for (const DimLayout& dim : plan.shardings()[i].dims) {
      for (const Factor& factor : dim.factors()) AddFactor(message.shardings(i).mesh(), factor);
    }
  }
  for (const proto::Stage& stage : message.stages()) {
    if (with_startup) {
      for (const proto::Instruction& instruction : stage.startup()) Add(plan, instruction);
    }
    for (const proto::Section& section : stage.sections()) {
      for (const proto::Instruction& instruction : section.instructions()) Add(plan, instruction);
    }
  }
}

void RankFeatures::AddFactor(int mesh, const Factor& factor) {
  if (!factor.IsEven()) uneven_factors.emplace(first_alike_[mesh], factor);
}

void RankFeatures::Add(const Plan& plan, const proto::Instruction& instruction) {
  auto axes_on = [&](int sharding, const AxisRefProtos& axes) {
    return MeshAxes{first_alike_[plan.message().shardings(sharding).mesh()],
                    *AxesFromProto(axes, plan.shardings()[sharding].mesh)};
  };
  if (instruction.has_load()) {
    const proto::Load& load = instruction.load();
    roots.insert(axes_on(plan.message().tensors(load.tensor()).sharding(), load.first_along()));
  }
  if (instruction.reblock().kind() == proto::Reblock::SLICE) {
    nestings.emplace(instruction.reblock().other(), instruction.reblock().own());
  }
  const proto::Window& window = instruction.window();
  if (absl::c_any_of(window.axes(), [](const auto& axis) { return !axis.split().empty(); })) {
    split_windows.emplace(window.SerializeAsString(), &window);
  }
  const proto::Collective& collective = instruction.collective();
  for (const proto::Collective::Move& move : collective.moves()) {
    if (move.shift() != 0) {
      shifts.emplace(move.from(), axes_on(move.from(), collective.axes()).second, move.shift());
      continue;
    }
    if (IsExchange(collective.kind())) {
      exchanges.emplace(move.from(), move.to());
      continue;
    }
    const MeshAxes group = axes_on(move.from(), collective.axes());
    groups.insert(group);
    if (collective.kind() == proto::BROADCAST) roots.insert(group);
    if (collective.kind() == proto::ALL_GATHER) nestings.emplace(move.from(), move.to());
    if (collective.kind() == proto::REDUCE_SCATTER) nestings.emplace(move.to(), move.from());
  }
}

}  // namespace apcc::plan
