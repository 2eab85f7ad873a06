#include "compiler/export/onnx_spec.h"

#include <algorithm>
#include <vector>

#include "compiler/export/placed_tensors.h"
#include "ir/layout/layout_text.h"

namespace apcc::exporting {
namespace {

// ONNX numbers shards as Sharding does. One that several ranks hold is a group with a negative key.
void WriteDevices(const Sharding& layout, onnx::ShardingSpecProto& spec) {
  const Mesh& mesh = layout.mesh;
  const Axes split = layout.SplitAxes();
  std::vector<std::vector<int64_t>> groups(GroupSize(split));
  for (int64_t position = 0; position < mesh.size(); ++position) {
    groups[IndexAlong(mesh.CoordinatesAt(position), split)].push_back(mesh.ranks()[position]);
  }
  for (const std::vector<int64_t>& group : groups) {
    if (group.size() == 1) {
      spec.add_device(group.front());
      continue;
    }
    onnx::IntIntListEntryProto& entry = *spec.add_index_to_device_group_map();
    entry.set_key(-spec.index_to_device_group_map_size());
    entry.mutable_value()->Assign(group.begin(), group.end());
    spec.add_device(entry.key());
  }
}

}  // namespace

SpecWriter::SpecWriter(const plan::Plan& plan, const onnx::ModelProto& model, Omissions& omissions)
    : job_(plan.message().job()),
      has_microbatches_(MicrobatchCount(plan) > 1),
      shapes_(model),
      omissions_(omissions) {}

std::optional<int64_t> SpecWriter::SizeOf(const Dimension& declared) const {
  if (declared.has_dim_value() && declared.dim_value() >= 0) return declared.dim_value();
  const auto bound = job_.dims().find(declared.dim_param());
  return bound == job_.dims().end() ? std::nullopt : std::optional<int64_t>(bound->second);
}

bool SpecWriter::WriteDim(const DimLayout& dim, const Dimension& declared,
                          onnx::ShardedDimProto& out) const {
  for (const Factor& factor : dim.factors()) {
    onnx::SimpleShardedDimProto& piece = *out.add_simple_sharding();
    piece.set_dim_value(factor.size);
    piece.set_num_shards(GroupSize(factor.axes));
  }
  onnx::SimpleShardedDimProto& outermost = *out.mutable_simple_sharding(0);
  const bool is_fixed = declared.has_dim_value() && declared.dim_value() >= 0;
  if (dim.factors().size() == 1 && !is_fixed) {
    outermost.clear_dim_value();
    if (declared.has_dim_param()) outermost.set_dim_param(declared.dim_param());
    return true;
  }
  const std::optional<int64_t> whole = SizeOf(declared);
  if (!whole) return !has_microbatches_;
  // Micro-batches narrow the outermost factor.
  const int64_t inner = dim.size() / outermost.dim_value();
  outermost.set_dim_value(*whole / inner);
  return *whole % inner == 0;
}

std::optional<onnx::ShardingSpecProto> SpecWriter::Write(const std::string& name,
                                                         const Sharding& layout) {
  const onnx::TensorShapeProto* shape = shapes_.Find(name);
  bool is_stated = shape != nullptr && shape->dim_size() == std::ssize(layout.dims);
  onnx::ShardingSpecProto spec;
  spec.set_tensor_name(name);
  for (int d = 0; is_stated && d < std::ssize(layout.dims); ++d) {
    const DimLayout& dim = layout.dims[d];
    if (dim.IsWhole()) continue;
    onnx::ShardedDimProto& sharded = *spec.add_sharded_dim();
    sharded.set_axis(d);
    is_stated = WriteDim(dim, shape->dim(d), sharded);
    if (!std::ranges::all_of(dim.factors(), &Factor::IsEven)) {
      omissions_.Add(
          "ONNX leaves it to the reader where uneven shards end; the plan cuts these tensors into "
          "chunks of ceil(n / k)",
          name);
    }
  }
  if (!is_stated) {
    omissions_.Add("the model does not state the shapes that the layouts of these values need",
                   name);
    return std::nullopt;
  }
  WriteDevices(layout, spec);
  return spec;
}

std::optional<Sharding> SpecWriter::Parse(const std::string& name, std::string_view spec,
                                          const Mesh& mesh) {
  const onnx::TensorShapeProto* declared = shapes_.Find(name);
  if (declared == nullptr) return std::nullopt;
  Shape shape;
  for (const Dimension& dim : declared->dim()) {
    const std::optional<int64_t> size = SizeOf(dim);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  const absl::StatusOr<ShardingSpec> parsed = ParseSpec(mesh, spec, shape);
  if (!parsed.ok()) return std::nullopt;
  Sharding layout{mesh};
  for (size_t d = 0; d < shape.size(); ++d) {
    const ShardingSpec::Dim& dim = parsed->dims[d];
    if (dim.open) return std::nullopt;
    layout.dims.push_back(dim.exact.value_or(DimLayout({Factor{shape[d], dim.axes}})));
  }
  return layout;
}

}  // namespace apcc::exporting
