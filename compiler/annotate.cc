#include "compiler/annotate.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/select_values.h"
#include "ir/dialect/builder.h"
#include "ir/layout/layout_text.h"
#include "passes/stages/distribute.h"
#include "passes/stages/module_meshes.h"
#include "passes/stages/stage_meshes.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Specs = google::protobuf::RepeatedPtrField<std::string>;

absl::StatusOr<MeshAttr> FindMesh(mlir::ArrayAttr meshes, std::string_view name) {
  std::vector<std::string> names;
  for (MeshAttr mesh : meshes.getAsRange<MeshAttr>()) {
    if (name.empty() || mesh.getMesh().name() == name) return mesh;
    names.push_back(mesh.getMesh().name());
  }
  return Invalid("an annotation names the mesh '", name, "', but the job has only ",
                 absl::StrJoin(names, ", "));
}

absl::Status CheckSpec(std::string_view what, Value value, MeshAttr mesh, std::string_view spec) {
  absl::Status status = ParseSpec(mesh.getMesh(), spec, ShapeOf(value)).status();
  if (status.ok()) return status;
  const std::string& name = mesh.getMesh().name();
  return Invalid("cannot shard ", what,
                 name.empty() || name == "mesh" ? "" : " on mesh '" + name + "'", ": ",
                 status.message());
}

// Returns the value that all users see from now on.
Value Constrain(Value value, MeshAttr mesh, const proto::ValueAnnotation& annotation) {
  Builder builder(value.getDefiningOp());
  builder.ops().setInsertionPointAfterValue(value);
  auto constraint = builder.Create<ConstraintOp>(value.getType(), value, mesh,
                                                 builder.ops().getStringAttr(annotation.spec()),
                                                 builder.ops().getStringAttr(annotation.pattern()));
  ReadThrough(value, constraint);
  return constraint;
}

absl::Status CheckSpecs(const LoweredNode& node, std::string_view role, const Specs& specs,
                        const std::vector<Value>& values, MeshAttr mesh) {
  if (specs.size() > values.size()) {
    return Invalid("node '", node.name, "' has ", values.size(), " ", role,
                   "s, but its annotation gives ", specs.size());
  }
  for (auto [i, spec] : llvm::enumerate(specs)) {
    if (spec.empty()) continue;
    const std::string what = absl::StrCat(role, " ", i, " of node '", node.name, "'");
    if (!values[i]) return Invalid(what, " is not a tensor");
    ABSL_RETURN_IF_ERROR(CheckSpec(what, values[i], mesh, spec));
  }
  return absl::OkStatus();
}

// For each of an op's values, the spec of the node's value that it is, else `unit`.
mlir::ArrayAttr MatchSpecs(mlir::ValueRange of_op, const std::vector<Value>& of_node,
                           const Specs& specs, mlir::Builder attributes) {
  SmallVector<mlir::Attribute> entries;
  for (auto [position, value] : llvm::enumerate(of_op)) {
    // A node may read one value twice, with two specs.
    const size_t i = position < of_node.size() && of_node[position] == value
                         ? position
                         : llvm::find(of_node, value) - of_node.begin();
    if (i < specs.size() && !specs[i].empty()) {
      entries.push_back(attributes.getStringAttr(specs[i]));
    } else {
      entries.push_back(attributes.getUnitAttr());
    }
  }
  return attributes.getArrayAttr(entries);
}

// A node may be several ops. All run on its mesh, and those at its edges take its specs.
absl::Status AnnotateNode(const LoweredNode& node, const proto::OpAnnotation& annotation,
                          mlir::ArrayAttr meshes) {
  ABSL_ASSIGN_OR_RETURN(const MeshAttr mesh, FindMesh(meshes, annotation.mesh()));
  ABSL_RETURN_IF_ERROR(CheckSpecs(node, "operand", annotation.operands(), node.inputs, mesh));
  ABSL_RETURN_IF_ERROR(CheckSpecs(node, "result", annotation.results(), node.outputs, mesh));
  if (node.ops.empty() && !(annotation.operands().empty() && annotation.results().empty())) {
    return Invalid("node '", node.name, "' computes nothing; annotate its value '",
                   node.first_output, "'");
  }
  const mlir::Builder attributes(meshes.getContext());
  for (Operation* op : node.ops) {
    if (op->getNumOperands() == 0) continue;
    op->setDiscardableAttr(
        kAnnotationAttr,
        AnnotationAttr::get(
            op->getContext(), mesh,
            MatchSpecs(op->getOperands(), node.inputs, annotation.operands(), attributes),
            MatchSpecs(op->getResults(), node.outputs, annotation.results(), attributes)));
  }
  return absl::OkStatus();
}

absl::Status AnnotateOps(const proto::Job& job, const LoweredProgram& lowered,
                         mlir::ArrayAttr meshes) {
  std::vector<const proto::OpAnnotation*> chosen(lowered.nodes.size());
  for (const proto::OpAnnotation& annotation : job.ops()) {
    bool matched = false;
    for (auto [node, choice] : llvm::zip(lowered.nodes, chosen)) {
      if (MatchesGlob(annotation.pattern(), node.name) ||
          MatchesGlob(annotation.pattern(), node.first_output)) {
        choice = &annotation;
        matched = true;
      }
    }
    if (matched) continue;
    std::vector<std::string> names;
    names.reserve(lowered.nodes.size());
    for (const LoweredNode& node : lowered.nodes) names.push_back(node.name);
    return Invalid("the pattern '", annotation.pattern(), "' matches no node",
                   DidYouMean(annotation.pattern(), names));
  }
  for (auto [node, choice] : llvm::zip(lowered.nodes, chosen)) {
    if (choice != nullptr) ABSL_RETURN_IF_ERROR(AnnotateNode(node, *choice, meshes));
  }
  return absl::OkStatus();
}

absl::Status AnnotateValues(const proto::Program& program, const proto::Job& job,
                            const LoweredProgram& lowered, mlir::ArrayAttr meshes) {
  // The aliases of a tied parameter share one annotation.
  absl::flat_hash_map<std::string_view, std::string_view> first_names;
  for (const proto::Parameter& parameter : program.parameters()) {
    for (const std::string& alias : parameter.aliases()) first_names[alias] = parameter.name();
  }
  absl::flat_hash_map<std::string_view, const proto::ValueAnnotation*> chosen;
  for (const proto::ValueAnnotation& annotation : job.shard()) {
    bool matched = false;
    for (const auto& [name, value] : lowered.values) {
      if (!MatchesGlob(annotation.pattern(), name)) continue;
      chosen[first_names.contains(name) ? first_names[name] : name] = &annotation;
      matched = true;
    }
    if (!matched) return NoValueMatches(annotation.pattern(), lowered);
  }

  // A value that goes by several names passes through each name's layout in turn.
  llvm::DenseMap<Value, Value> constrained;
  for (const auto& [name, value] : lowered.values) {
    const auto found = chosen.find(name);
    if (found == chosen.end()) continue;
    const proto::ValueAnnotation& annotation = *found->second;
    ABSL_ASSIGN_OR_RETURN(const MeshAttr mesh,
                          annotation.mesh().empty() && stages::PlacesModulesOnMeshes(job)
                              ? stages::AnyMeshFor(annotation.spec(), meshes)
                              : FindMesh(meshes, annotation.mesh()));
    ABSL_RETURN_IF_ERROR(
        CheckSpec(absl::StrCat("'", name, "', which matches '", annotation.pattern(), "'"), value,
                  mesh, annotation.spec()));
    Value latest = constrained.lookup_or(value, value);
    constrained[value] = Constrain(latest, mesh, annotation);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Annotate(const proto::Program& program, const proto::Job& job,
                      absl::Span<const Mesh> meshes, LoweredProgram& lowered) {
  ProgramOp annotated = *lowered.module->getOps<ProgramOp>().begin();
  stages::ListMeshes(annotated, stages::LayoutMeshes(meshes, job.pipeline()));
  const mlir::ArrayAttr mesh_list = annotated.getMeshesAttr();
  ABSL_RETURN_IF_ERROR(AnnotateOps(job, lowered, mesh_list));
  return AnnotateValues(program, job, lowered, mesh_list);
}

std::vector<Mesh> ListedMeshes(ProgramOp program) {
  std::vector<Mesh> meshes;
  for (MeshAttr mesh : program.getMeshesAttr().getAsRange<MeshAttr>()) {
    meshes.push_back(mesh.getMesh());
  }
  return meshes;
}

}  // namespace apcc
