#include "compiler/import/device_annotations.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/onnx_names.h"
#include "compiler/import/onnx_shapes.h"
#include "ir/layout/mesh.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

class Reader {
 public:
  explicit Reader(const onnx::ModelProto& model) : model_(model), shapes_(model) {}

  absl::Status ReadConfigurations() {
    for (const onnx::DeviceConfigurationProto& each : model_.configuration()) {
      const std::string what = absl::StrCat("the device configuration ", Quoted(each.name()));
      if (!names_.insert(each.name()).second) return Invalid(what, " is defined twice");
      if (each.num_devices() < 1 || each.num_devices() > Mesh::kMaxRanks) {
        return Invalid(what, " has num_devices ", each.num_devices(), "; it must be from 1 to ",
                       Mesh::kMaxRanks);
      }
      if (!each.device().empty() && each.device_size() != each.num_devices()) {
        return Invalid(what, " has num_devices ", each.num_devices(), ", but names ",
                       each.device_size());
      }
    }
    if (!names_.empty()) result_.devices = model_.configuration(0).num_devices();
    return absl::OkStatus();
  }

  absl::Status ReadNode(const onnx::NodeProto& node) {
    bool is_read = false;
    for (const onnx::NodeDeviceConfigurationProto& each : node.device_configurations()) {
      const std::string& id = each.configuration_id();
      if (!names_.contains(id)) {
        return Invalid("it names the device configuration ", Quoted(id),
                       ", which the model does not define");
      }
      if (id != model_.configuration(0).name()) continue;
      if (std::exchange(is_read, true)) {
        return Invalid("it names the device configuration ", Quoted(id), " twice");
      }
      if (each.pipeline_stage() < 0) {
        return Invalid("its pipeline_stage is ", each.pipeline_stage(), "; stages count from 0");
      }
      AnnotatedNode& annotated = result_.nodes.emplace_back(AnnotatedNode{&node});
      if (each.has_pipeline_stage()) annotated.stage = each.pipeline_stage();
      for (const onnx::ShardingSpecProto& spec : each.sharding_spec()) {
        ABSL_RETURN_IF_ERROR(ReadSpec(spec, annotated));
      }
    }
    return absl::OkStatus();
  }

  DeviceAnnotations Finish(std::vector<std::string>& notes) && {
    for (const auto& [cause, names] : skipped_) {
      notes.push_back(
          absl::StrCat("apcc chooses the layout of ", Quoted(names.front()),
                       names.size() > 1 ? absl::StrCat(" and ", names.size() - 1, " more") : "",
                       ", in whose sharding spec ", cause));
    }
    if (names_.size() > 1) {
      notes.push_back(absl::StrCat("of the file's ", names_.size(),
                                   " device configurations, apcc reads only the first, ",
                                   Quoted(model_.configuration(0).name())));
    }
    for (const onnx::FunctionProto& function : model_.functions()) {
      if (std::ranges::any_of(function.node(), [](const onnx::NodeProto& node) {
            return !node.device_configurations().empty();
          })) {
        notes.push_back(absl::StrCat("the multi-device annotations inside the function ",
                                     Quoted(function.name()), " are not read"));
      }
    }
    return std::move(result_);
  }

 private:
  absl::Status ReadSpec(const onnx::ShardingSpecProto& spec, AnnotatedNode& annotated) {
    const std::string& name = spec.tensor_name();
    const std::string what = absl::StrCat("the sharding spec of ", Quoted(name));
    if (name.empty() || (std::ranges::count(annotated.node->input(), name) == 0 &&
                         std::ranges::count(annotated.node->output(), name) == 0)) {
      return Invalid(what, " names no input or output of the node");
    }
    auto sharding = ReadDeviceSharding(spec, shapes_.Find(name), result_.devices);
    if (absl::IsUnimplemented(sharding.status())) {
      skipped_[std::string(sharding.status().message())].push_back(name);
      return absl::OkStatus();
    }
    if (!sharding.ok()) return Invalid(what, ": ", sharding.status().message());
    annotated.tensors.push_back({name, *std::move(sharding)});
    return absl::OkStatus();
  }

  const onnx::ModelProto& model_;
  OnnxShapes shapes_;
  absl::flat_hash_set<std::string_view> names_;
  // Tensors' names, by why their specs are left out.
  std::map<std::string, std::vector<std::string>> skipped_;
  DeviceAnnotations result_;
};

}  // namespace

absl::StatusOr<DeviceAnnotations> ReadDeviceAnnotations(const onnx::ModelProto& model,
                                                        std::vector<std::string>& notes) {
  Reader reader(model);
  ABSL_RETURN_IF_ERROR(reader.ReadConfigurations());
  for (const onnx::NodeProto& node : model.graph().node()) {
    if (const absl::Status status = reader.ReadNode(node); !status.ok()) {
      return Invalid("node ", Quoted(NodeName(node)), ": ", status.message());
    }
  }
  return std::move(reader).Finish(notes);
}

}  // namespace apcc
