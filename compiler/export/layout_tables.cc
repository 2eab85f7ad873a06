#include "compiler/export/layout_tables.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/export/placed_tensors.h"
#include "compiler/export/stage_cuts.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/layout_text.h"

namespace apcc::exporting {
namespace {

Json MeshRow(const Mesh& mesh) {
  Json axes = Json::object();
  for (const Mesh::Axis& axis : mesh.axes()) axes[axis.name] = axis.size;
  return {{"name", mesh.name()}, {"axes", std::move(axes)}, {"ranks", mesh.ranks()}};
}

const char* TableOf(const proto::Tensor& tensor) {
  if (tensor.role() == proto::Tensor::INPUT) return "inputs";
  if (tensor.role() == proto::Tensor::OUTPUT) return "outputs";
  return tensor.role() == proto::Tensor::PARAMETER ? "parameters" : "buffers";
}

Json TensorRow(const PlacedTensor& tensor, const WholeAxes& axes, DescribeLayout describe) {
  const proto::Tensor& message = *tensor.message;
  const std::string name(message.name());
  auto fields = [&](const Sharding& layout) {
    Json json = describe(name, axes.Restate(layout));
    json["plan"] = FormatSharding(layout);
    return json;
  };
  const Shape shape = tensor.working.shape();
  Json row = {{"name", name},
              {"mesh", tensor.working.mesh.name()},
              {"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
  row.update(fields(tensor.working));
  if (tensor.stored) row["stored"] = fields(*tensor.stored);
  for (const std::string& alias : message.aliases()) row["aliases"].push_back(alias);
  if (message.has_microbatches()) row["microbatch_dim"] = message.microbatches().dimension();
  return row;
}

// As PyTorch's exporters name a weight that they have folded, which often transposes it.
bool IsExportersName(std::string_view name) {
  if (name.starts_with("onnx::") || name.starts_with('/')) return true;
  return std::ranges::all_of(absl::StripPrefix(name, "val_"), absl::ascii_isdigit);
}

void OmitOfTensor(const PlacedTensor& tensor, Omissions& omissions) {
  const proto::Tensor& message = *tensor.message;
  if (message.role() == proto::Tensor::PARAMETER && IsExportersName(message.name())) {
    omissions.Add(
        "the model's exporter renamed these parameters, and may have transposed them, so they "
        "match none of the model's own; export the model with apcc.export",
        message.name());
  }
  if (tensor.stored) {
    omissions.Add(
        "of ZeRO, only the shards are exported, as each parameter's \"stored\" layout; its stage, "
        "and when layers are gathered and released, are not");
  }
}

void OmitInnerLayouts(const plan::Plan& plan, Omissions& omissions) {
  const proto::Job& job = plan.message().job();
  auto is_output = [&](const std::string& name) {
    return std::ranges::any_of(plan.message().tensors(), [&](const proto::Tensor& tensor) {
      return tensor.role() == proto::Tensor::OUTPUT && tensor.name() == name;
    });
  };
  for (const proto::ValueLayout* value : AnnotatedValues(plan)) {
    if (std::ranges::any_of(value->names(), is_output)) continue;
    omissions.Add("the job fixes the layouts of these inner values, which the target now chooses",
                  value->names(0));
  }
  for (const proto::OpAnnotation& op : job.ops()) {
    omissions.Add("the job's annotations of these nodes are not exported", op.pattern());
  }
  if (!job.sequence_parallel().empty()) {
    omissions.Add("sequence parallelism is not exported, so activations stay whole along this axis",
                  job.sequence_parallel());
  }
}

const char* ScheduleName(const proto::Pipeline& pipeline) {
  if (!pipeline.table().empty()) return "table";
  if (pipeline.schedule() == proto::Pipeline::GPIPE) return "gpipe";
  if (pipeline.schedule() == proto::Pipeline::ZERO_BUBBLE) return "zero-bubble";
  return pipeline.schedule() == proto::Pipeline::INTERLEAVED || pipeline.virtual_stages() > 1
             ? "interleaved"
             : "1f1b";
}

Json PipelineTable(const plan::Plan& plan, Omissions& omissions) {
  if (plan.meshes().size() == 1) return nullptr;
  const proto::Job& job = plan.message().job();
  const absl::StatusOr<Mesh> whole =
      HasPipelineAxis(plan) ? MeshFromProto(job.meshes(0)) : absl::StatusOr<Mesh>();
  if (!whole.ok()) {
    for (const Mesh& mesh : plan.meshes()) {
      omissions.Add(
          "which ops run on which mesh, and the moves between meshes, are not exported; only "
          "tensors are placed on them",
          mesh.name());
    }
    return nullptr;
  }
  Json stages = Json::array();
  for (const Mesh& mesh : plan.meshes()) stages.push_back(mesh.name());
  Json cuts = Json::array();
  for (const std::string& module : FindStageCuts(plan, omissions)) {
    cuts.push_back(module.empty() ? Json() : Json(module));
  }
  return {{"mesh", MeshRow(*whole)},
          {"axis", std::string(job.pipeline().axis())},
          {"stages", std::move(stages)},
          {"cuts", std::move(cuts)},
          {"schedule", ScheduleName(job.pipeline())}};
}

}  // namespace

Json LayoutTables(const plan::Plan& plan, DescribeLayout describe, Omissions& omissions) {
  const std::vector<PlacedTensor> tensors = PlacedTensors(plan);
  WholeAxes axes;
  for (const PlacedTensor& tensor : tensors) axes.Admit(tensor.working);
  for (const PlacedTensor& tensor : tensors) {
    if (tensor.stored) axes.Admit(*tensor.stored);
  }
  Json tables = Json::object();
  for (const char* name : {"meshes", "parameters", "buffers", "inputs", "outputs"}) {
    tables[name] = Json::array();
  }
  for (const Mesh& mesh : plan.meshes()) tables["meshes"].push_back(MeshRow(axes.Refine(mesh)));
  for (const PlacedTensor& tensor : tensors) {
    tables[TableOf(*tensor.message)].push_back(TensorRow(tensor, axes, describe));
    OmitOfTensor(tensor, omissions);
  }
  OmitInnerLayouts(plan, omissions);
  tables["pipeline"] = PipelineTable(plan, omissions);
  const int microbatches = MicrobatchCount(plan);
  tables["microbatches"] = microbatches;
  if (microbatches > 1) {
    omissions.Add(absl::StrCat(
        "the loop over ", microbatches,
        " micro-batches is not exported; the plan's loss is the whole batch's, which a mean of "
        "theirs is only if they count equally many terms"));
  }
  OmitTrainingSettings(plan.message().job(), omissions);
  return tables;
}

}  // namespace apcc::exporting
