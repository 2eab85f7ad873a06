#include "compiler/import/onnx_layout.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/annotated_meshes.h"
#include "compiler/import/device_annotations.h"
#include "compiler/import/device_meshes.h"
#include "compiler/import/stage_patterns.h"
#include "support/names/names.h"

namespace apcc {
namespace {

class LayoutWriter {
 public:
  LayoutWriter(const onnx::GraphProto& graph, const AnnotatedMeshes& meshes,
               ImportedModel& imported)
      : meshes_(meshes), imported_(imported), job_(imported.layout) {
    for (const onnx::NodeProto& node : graph.node()) {
      for (const std::string& input : node.input()) ++readers_[input];
      inner_.insert(node.output().begin(), node.output().end());
    }
    const proto::Program& program = imported.program;
    for (const proto::Node& node : program.nodes()) {
      names_.insert(node.name());
      names_.insert(node.module());
      names_.insert(node.inputs().begin(), node.inputs().end());
      names_.insert(node.outputs().begin(), node.outputs().end());
      if (node.outputs_size() > 0) nodes_[node.outputs(0)] = &node;
    }
    for (const proto::Input& input : program.inputs()) names_.insert(input.name());
    for (const proto::Parameter& parameter : program.parameters()) {
      names_.insert(parameter.name());
      names_.insert(parameter.aliases().begin(), parameter.aliases().end());
    }
  }

  // A value's first spec is its layout. Any other says how one node takes it.
  void AddSpecs(const AnnotatedNode& annotated) {
    const onnx::NodeProto& node = *annotated.node;
    proto::OpAnnotation op;
    for (const auto& [name, sharding] : annotated.tensors) {
      proto::ValueAnnotation value = Annotation(name, sharding);
      const bool is_output = std::ranges::count(node.output(), name) > 0;
      if (const auto known = specs_.find(name); known != specs_.end()) {
        if (is_output || known->second == value.spec()) continue;
      } else if (is_output || !inner_.contains(name) || readers_[name] == 1) {
        specs_[name] = value.spec();
        if (IsPatternOfItself(name)) *job_.add_shard() = std::move(value);
        continue;
      }
      op.set_mesh(value.mesh());
      for (int i = 0; i < node.input_size(); ++i) {
        if (i == op.operands_size()) op.add_operands();
        if (node.input(i) == name) op.set_operands(i, value.spec());
      }
    }
    if (!op.operands().empty() && node.output_size() > 0) AddOp(node, std::move(op));
  }

  void AddStages(const DeviceAnnotations& annotations) {
    if (meshes_.places.size() == 1) return;
    for (const auto& [pattern, stage] : StagePatterns(annotations, imported_.program)) {
      if (!IsPatternOfItself(pattern)) continue;
      proto::ModuleSettings& module = *job_.add_modules();
      module.set_pattern(pattern);
      if (meshes_.has_pipeline_axis) {
        module.set_stage(stage);
      } else {
        module.set_mesh(meshes_.stage_meshes.at(stage));
      }
    }
  }

 private:
  proto::ValueAnnotation Annotation(const std::string& name, const DeviceSharding& sharding) const {
    proto::ValueAnnotation value;
    value.set_pattern(name);
    for (const Mesh& mesh : meshes_.places) {
      const std::optional<std::string> spec = SpecOnMesh(sharding, mesh);
      if (!spec) continue;
      value.set_spec(*spec);
      if (job_.meshes_size() > 1) value.set_mesh(mesh.name());
      break;
    }
    return value;
  }

  void AddOp(const onnx::NodeProto& node, proto::OpAnnotation op) {
    // A function's call has become other nodes, and an Identity becomes none.
    const auto found = nodes_.find(node.output(0));
    if (found == nodes_.end() || node.op_type() == "Identity" ||
        !std::ranges::equal(found->second->inputs(), node.input())) {
      imported_.notes.push_back(absl::StrCat("apcc chooses how the node that gives ",
                                             Quoted(node.output(0)), " takes its inputs"));
    } else if (IsPatternOfItself(node.output(0))) {
      op.set_pattern(node.output(0));
      *job_.add_ops() = std::move(op);
    }
  }

  // A glob has no way to escape a star.
  bool IsPatternOfItself(const std::string& name) {
    auto is_caught = [&](std::string_view other) {
      return other != name && MatchesGlob(name, other);
    };
    if (!absl::StrContains(name, '*') || std::ranges::none_of(names_, is_caught)) return true;
    imported_.notes.push_back(absl::StrCat("the annotation of ", Quoted(name),
                                           " is set aside, since as a pattern that name matches "
                                           "others; rename it"));
    return false;
  }

  const AnnotatedMeshes& meshes_;
  ImportedModel& imported_;
  proto::Job& job_;
  absl::flat_hash_map<std::string_view, int> readers_;
  absl::flat_hash_set<std::string_view> inner_;
  // All that a pattern could match.
  absl::flat_hash_set<std::string_view> names_;
  // By their first outputs.
  absl::flat_hash_map<std::string_view, const proto::Node*> nodes_;
  absl::flat_hash_map<std::string, std::string> specs_;
};

absl::Status ReadLayout(const onnx::ModelProto& model, ImportedModel& imported) {
  ABSL_ASSIGN_OR_RETURN(const DeviceAnnotations annotations,
                        ReadDeviceAnnotations(model, imported.notes));
  if (annotations.nodes.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const AnnotatedMeshes meshes,
                        FindAnnotatedMeshes(model, annotations, imported.notes));
  imported.layout = meshes.job;
  LayoutWriter writer(model.graph(), meshes, imported);
  for (const AnnotatedNode& node : annotations.nodes) writer.AddSpecs(node);
  writer.AddStages(annotations);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadOnnxLayout(const onnx::ModelProto& model, const OnnxFile& file,
                            ImportedModel& imported) {
  auto is_plain = [](const onnx::NodeProto& node) { return node.device_configurations().empty(); };
  if (model.configuration().empty() && std::ranges::all_of(model.graph().node(), is_plain)) {
    return absl::OkStatus();
  }
  // Inlining dropped the calls, and their annotations with them.
  onnx::ModelProto original;
  const bool had_calls = !model.functions().empty() && original.ParseFromString(file.bytes);
  return ReadLayout(had_calls ? original : model, imported);
}

}  // namespace apcc
