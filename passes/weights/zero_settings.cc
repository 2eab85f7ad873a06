#include "passes/weights/zero_settings.h"

#include <set>
#include <string>

#include "absl/status/status_macros.h"
#include "passes/support/module_pattern.h"
#include "passes/weights/zero_layout.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Names = std::set<std::string>;

// Meshes share their axes' names, so one that has no input splits the batch as the others do.
Names AxesThatSplitInputs(ProgramOp program) {
  Names names;
  for (InputOp input : program.getOps<InputOp>()) {
    const Sharding& layout = ShardingOf(input);
    for (const AxisRef& ref : layout.SplitAxes()) names.insert(layout.mesh.axes()[ref.axis].name);
  }
  return names;
}

absl::Status CheckNames(const Names& names, ProgramOp program, const ZeroAxes& meshes) {
  Names known;
  // A mesh of the job may hold no parameter.
  if (const mlir::ArrayAttr all = program.getMeshesAttr()) {
    for (const MeshAttr mesh : all.getAsRange<MeshAttr>()) {
      for (const Mesh::Axis& axis : mesh.getMesh().axes()) known.insert(axis.name);
    }
  }
  for (const auto& [mesh, unused] : meshes) {
    for (const Mesh::Axis& axis : mesh.axes()) known.insert(axis.name);
  }
  for (const std::string& name : names) {
    if (known.contains(name)) continue;
    return Invalid("--zero-axis: no mesh has an axis ", Quoted(name), " along which to split",
                   DidYouMean(name, std::vector(known.begin(), known.end())));
  }
  return absl::OkStatus();
}

absl::StatusOr<Axes> GroupsOf(std::string_view flag, const Axes& axes, int64_t size) {
  if (axes.empty()) return axes;
  if (std::optional<Axes> parts = InnermostParts(axes, size)) return *std::move(parts);
  return Invalid(flag, " ", size, ": the ", GroupSize(axes),
                 " ranks that ZeRO splits over cannot be cut into groups of ", size,
                 " neighbours along their axes");
}

absl::StatusOr<Axes> AxesOn(const Mesh& mesh, const Names& names, const proto::Zero& zero,
                            int64_t node_size) {
  Axes axes;
  for (const auto [index, axis] : llvm::enumerate(mesh.axes())) {
    if (axis.size > 1 && names.contains(axis.name)) {
      axes.push_back(mesh.WholeAxis(static_cast<int>(index)));
    }
  }
  if (zero.within_node()) axes = PartsWithinNode(mesh, axes, node_size);
  if (zero.has_group_size()) {
    ABSL_ASSIGN_OR_RETURN(axes, GroupsOf("--zero-group", axes, zero.group_size()));
  }
  if (zero.has_keep_sharded_over()) {
    ABSL_RETURN_IF_ERROR(
        GroupsOf("--reshard-after-forward", axes, zero.keep_sharded_over()).status());
  }
  return axes;
}

std::vector<std::string> NamesOf(StateOp state) {
  std::vector<std::string> names = {state.getName().str()};
  if (const auto aliases = state->getAttrOfType<mlir::ArrayAttr>(kAliasesAttr)) {
    for (llvm::StringRef alias : aliases.getAsValueRange<mlir::StringAttr>()) {
      names.push_back(alias.str());
    }
  }
  return names;
}

bool HoldsAny(const proto::ModuleSettings& module, const std::vector<std::string>& names) {
  return llvm::any_of(
      names, [&](const std::string& name) { return IsWithinModule(module.pattern(), name); });
}

}  // namespace

absl::StatusOr<ZeroAxes> FindZeroAxes(ProgramOp program, const proto::Zero& zero,
                                      int64_t node_size) {
  ZeroAxes found;
  for (Operation& op : *program.getBody()) {
    if (llvm::isa<StateOp, ReshardOp>(op)) found.try_emplace(ShardingOf(op.getResult(0)).mesh);
  }
  const Names given(zero.axes().begin(), zero.axes().end());
  if (!found.empty()) ABSL_RETURN_IF_ERROR(CheckNames(given, program, found));
  const Names names = given.empty() ? AxesThatSplitInputs(program) : given;
  for (auto& [mesh, axes] : found) {
    ABSL_ASSIGN_OR_RETURN(axes, AxesOn(mesh, names, zero, node_size));
  }
  return found;
}

bool UsesZero(const proto::Job& job) {
  return job.zero().stage() > 0 ||
         llvm::any_of(job.modules(), [](const auto& module) { return module.zero_stage() > 0; });
}

int ZeroStageOf(const proto::Job& job, StateOp parameter) {
  const std::vector<std::string> names = NamesOf(parameter);
  for (const proto::ModuleSettings& module : llvm::reverse(job.modules())) {
    if (module.has_zero_stage() && HoldsAny(module, names)) return module.zero_stage();
  }
  return job.zero().stage();
}

absl::Status CheckZeroPatterns(ProgramOp program, const proto::Job& job) {
  std::vector<std::string> names;
  for (StateOp state : program.getOps<StateOp>()) llvm::append_range(names, NamesOf(state));
  for (const proto::ModuleSettings& module : job.modules()) {
    if (!module.has_zero_stage() || HoldsAny(module, names)) continue;
    return Invalid("the pattern ", Quoted(module.pattern()),
                   " matches no module that has parameters", DidYouMean(module.pattern(), names));
  }
  return absl::OkStatus();
}

}  // namespace apcc
