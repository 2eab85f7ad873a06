#include "compiler/export/onnx_annotations.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/export/onnx_metadata.h"
#include "compiler/export/onnx_spec.h"
#include "compiler/export/placed_tensors.h"
#include "support/names/names.h"

namespace apcc::exporting {
namespace {

constexpr std::string_view kConfiguration = "apcc";
constexpr int64_t kFirstIrWithDevices = 11;

// For each node, in Plan.meshes. A node that was folded or fused goes with its first reader, else
// with its last operand.
std::vector<int> NodeStages(const proto::Plan& plan, const onnx::GraphProto& graph) {
  absl::flat_hash_map<std::string_view, int> made_in;
  for (const proto::ValueLayout& value : plan.values()) {
    if (!value.names().empty()) made_in[value.names(0)] = plan.shardings(value.sharding()).mesh();
  }
  const int unknown = plan.meshes_size();
  std::vector<int> stages(graph.node_size(), unknown);
  absl::flat_hash_map<std::string_view, int> read_in;
  for (int n = graph.node_size(); n-- > 0;) {
    for (const std::string& output : graph.node(n).output()) {
      const auto& known = made_in.contains(output) ? made_in : read_in;
      if (known.contains(output)) stages[n] = std::min(stages[n], known.at(output));
    }
    for (const std::string& input : graph.node(n).input()) {
      int& first = read_in.try_emplace(input, unknown).first->second;
      if (!input.empty()) first = std::min(first, stages[n]);
    }
  }
  for (int n = 0; n < graph.node_size(); ++n) {
    if (stages[n] == unknown) {
      stages[n] = 0;
      for (const std::string& input : graph.node(n).input()) {
        if (made_in.contains(input)) stages[n] = std::max(stages[n], made_in.at(input));
      }
    }
    for (const std::string& output : graph.node(n).output()) {
      if (!output.empty()) made_in[output] = stages[n];
    }
  }
  return stages;
}

class Annotator {
 public:
  Annotator(const plan::Plan& plan, const onnx::ModelProto& model, Omissions& omissions)
      : plan_(plan), specs_(plan, model, omissions), omissions_(omissions) {
    for (PlacedTensor& tensor : PlacedTensors(plan)) {
      if (tensor.message->role() == proto::Tensor::OUTPUT) continue;
      sources_[tensor.message->name()].push_back(std::move(tensor.working));
      unwritten_.insert(tensor.message->name());
    }
    for (const proto::ValueLayout* value : AnnotatedValues(plan)) {
      values_[value->names(0)] = &plan.shardings()[value->sharding()];
      unwritten_.insert(value->names(0));
    }
  }

  onnx::NodeDeviceConfigurationProto Configure(const onnx::NodeProto& node, const Mesh& mesh) {
    configuration_.Clear();
    for (const std::string& input : node.input()) {
      if (const auto layout = LayoutOfSource(input, mesh)) Add(input, *layout);
    }
    for (const std::string& output : node.output()) {
      if (values_.contains(output)) Add(output, *values_.at(output));
    }
    if (const proto::OpAnnotation* annotation = AnnotationOf(node)) {
      AddGiven(node.input(), annotation->operands(), mesh, annotation->pattern());
      AddGiven(node.output(), annotation->results(), mesh, annotation->pattern());
    }
    return configuration_;
  }

  void OmitUnwritten() {
    for (const std::string_view name : unwritten_) {
      omissions_.Add(
          "only a node can hold a layout, and no node of the main graph reads or gives these "
          "tensors",
          name);
    }
  }

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;

  std::optional<Sharding> LayoutOfSource(std::string_view name, const Mesh& mesh) const {
    const auto found = sources_.find(name);
    if (found == sources_.end()) return std::nullopt;
    const auto here = std::ranges::find(found->second, mesh, &Sharding::mesh);
    if (here != found->second.end()) return *here;
    // Another stage of a pipeline has its copy in the same layout.
    Sharding layout = found->second.front();
    if (HasPipelineAxis(plan_) && layout.mesh.axes() == mesh.axes()) layout.mesh = mesh;
    return layout;
  }

  const proto::OpAnnotation* AnnotationOf(const onnx::NodeProto& node) const {
    const proto::OpAnnotation* last = nullptr;
    for (const proto::OpAnnotation& annotation : plan_.message().job().ops()) {
      if (MatchesGlob(annotation.pattern(), node.name()) ||
          (node.output_size() > 0 && MatchesGlob(annotation.pattern(), node.output(0)))) {
        last = &annotation;
      }
    }
    return last;
  }

  // False if the node has another spec for the tensor, or this one cannot be written.
  bool Add(const std::string& name, const Sharding& layout) {
    unwritten_.erase(name);
    std::optional<onnx::ShardingSpecProto> spec = specs_.Write(name, layout);
    if (!spec) return false;
    for (const onnx::ShardingSpecProto& earlier : configuration_.sharding_spec()) {
      if (earlier.tensor_name() == name) {
        return earlier.SerializeAsString() == spec->SerializeAsString();
      }
    }
    *configuration_.add_sharding_spec() = *std::move(spec);
    return true;
  }

  void AddGiven(const Names& names, const Names& given, const Mesh& mesh,
                std::string_view pattern) {
    for (int i = 0; i < std::min(names.size(), given.size()); ++i) {
      if (given[i].empty()) continue;
      const std::optional<Sharding> layout = specs_.Parse(names[i], given[i], mesh);
      if (layout && Add(names[i], *layout)) continue;
      omissions_.Add(
          "the annotations of these nodes are exported only in part, since a node has one spec for "
          "each tensor, with no open dimension",
          pattern);
    }
  }

  const plan::Plan& plan_;
  SpecWriter specs_;
  Omissions& omissions_;
  absl::flat_hash_map<std::string_view, std::vector<Sharding>> sources_;
  absl::flat_hash_map<std::string_view, const Sharding*> values_;
  absl::flat_hash_set<std::string_view> unwritten_;
  onnx::NodeDeviceConfigurationProto configuration_;
};

void ClearAnnotations(onnx::ModelProto& model, Omissions& omissions) {
  for (const onnx::DeviceConfigurationProto& configuration : model.configuration()) {
    if (configuration.name() == kConfiguration) continue;
    omissions.Add("the plan's layout replaces these device configurations of the model",
                  configuration.name());
  }
  model.clear_configuration();
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    node.clear_device_configurations();
  }
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    for (onnx::NodeProto& node : *function.mutable_node()) node.clear_device_configurations();
  }
}

}  // namespace

void AnnotateModel(const plan::Plan& plan, onnx::ModelProto& model, Omissions& omissions) {
  ClearAnnotations(model, omissions);
  model.set_ir_version(std::max(model.ir_version(), kFirstIrWithDevices));
  onnx::DeviceConfigurationProto& devices = *model.add_configuration();
  devices.set_name(kConfiguration);
  devices.set_num_devices(static_cast<int32_t>(plan.world_size()));

  const bool has_stages = plan.meshes().size() > 1;
  const std::vector<int> stages = NodeStages(plan.message(), model.graph());
  Annotator annotator(plan, model, omissions);
  for (int n = 0; n < model.graph().node_size(); ++n) {
    onnx::NodeProto& node = *model.mutable_graph()->mutable_node(n);
    auto configuration = annotator.Configure(node, plan.meshes()[stages[n]]);
    if (!has_stages && configuration.sharding_spec().empty()) continue;
    configuration.set_configuration_id(kConfiguration);
    if (has_stages) configuration.set_pipeline_stage(stages[n]);
    *node.add_device_configurations() = std::move(configuration);
  }
  annotator.OmitUnwritten();
  WriteLayoutMetadata(plan, model, omissions);
  OmitTrainingSettings(plan.message().job(), omissions);
}

}  // namespace apcc::exporting
