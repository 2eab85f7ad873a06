#include "compiler/import/annotated_meshes.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/device_meshes.h"
#include "compiler/import/layout_metadata.h"
#include "compiler/import/torch_metadata.h"
#include "compiler/job/job.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/mesh_limits.h"
#include "support/errors.h"
#include "support/proto_file/proto_file.h"

namespace apcc {
namespace {

using Shardings = std::vector<const DeviceSharding*>;

std::vector<Mesh> PartsAlong(const Mesh& mesh, int axis) {
  std::vector<Mesh::Axis> others = mesh.axes();
  others.erase(others.begin() + axis);
  const Axes along = {mesh.WholeAxis(axis)};
  std::vector<Mesh> parts;
  for (const int64_t first : mesh.Group(mesh.ranks().front(), along)) {
    parts.push_back(Mesh::Create("", others, mesh.Group(first, mesh.OtherAxes(along))).value());
  }
  return parts;
}

absl::StatusOr<AnnotatedMeshes> ReadMetadata(std::string_view text) {
  const std::string what = absl::StrCat("the metadata ", kLayoutKey);
  proto::Job given;
  ABSL_RETURN_IF_ERROR(ParseProtoFile(text, what, kJobFormatVersion, given));
  AnnotatedMeshes meshes{LayoutSettings(given)};
  if (const absl::Status status = ValidateJob(meshes.job); !status.ok()) {
    return Invalid(what, ": ", status.message());
  }
  ABSL_ASSIGN_OR_RETURN(meshes.places, MeshesOf(meshes.job));
  const Mesh first = meshes.places.front();
  const std::optional<int> axis = first.FindAxis(meshes.job.pipeline().axis());
  meshes.has_pipeline_axis = axis && first.axes()[*axis].size > 1;
  if (meshes.has_pipeline_axis) meshes.places = PartsAlong(first, *axis);
  return meshes;
}

const Mesh* PlaceOf(const DeviceSharding& sharding, const std::vector<Mesh>& places) {
  const auto found = std::ranges::find_if(
      places, [&](const Mesh& mesh) { return SpecOnMesh(sharding, mesh).has_value(); });
  return found == places.end() ? nullptr : &*found;
}

// Another tool may have changed the annotations, and left the metadata as it was.
bool Suits(const AnnotatedMeshes& meshes, const Shardings& shardings,
           const std::map<int, Shardings>& of_stages, int64_t devices) {
  int64_t ranks = 0;
  for (const Mesh& mesh : meshes.places) {
    ranks = std::max(ranks, std::ranges::max(mesh.ranks()) + 1);
  }
  return ranks == devices && (of_stages.size() <= 1 || meshes.places.size() > 1) &&
         std::ranges::all_of(shardings, [&](auto* each) { return PlaceOf(*each, meshes.places); });
}

// A stage that names no device gets its share of them, in order.
DeviceSharding ShareOfDevices(int64_t index, int64_t stages, int64_t devices) {
  std::vector<int64_t> share(std::max<int64_t>(devices / stages, 1));
  std::iota(share.begin(), share.end(), index * std::ssize(share) % devices);
  return {.groups = {std::move(share)}};
}

// Where most of a stage's tensors are. Null if it has none.
const Mesh* CommonestPlace(const Shardings& shardings, const std::vector<Mesh>& places) {
  std::map<const Mesh*, int> counts;
  for (const DeviceSharding* sharding : shardings) ++counts[PlaceOf(*sharding, places)];
  const auto most = std::ranges::max_element(counts, {}, [](auto& each) { return each.second; });
  return most == counts.end() ? nullptr : most->first;
}

}  // namespace

absl::StatusOr<AnnotatedMeshes> FindAnnotatedMeshes(const onnx::ModelProto& model,
                                                    const DeviceAnnotations& annotations,
                                                    std::vector<std::string>& notes) {
  Shardings shardings;
  std::map<int, Shardings> of_stages;
  for (const AnnotatedNode& node : annotations.nodes) {
    if (node.stage) of_stages.try_emplace(*node.stage);
    for (const AnnotatedNode::Tensor& tensor : node.tensors) {
      shardings.push_back(&tensor.sharding);
      if (node.stage) of_stages[*node.stage].push_back(&tensor.sharding);
    }
  }
  if (std::ssize(of_stages) > kMaxMeshes) {
    return Invalid("its annotations name ", of_stages.size(),
                   " pipeline stages, above the limit of ", kMaxMeshes);
  }
  AnnotatedMeshes meshes;
  if (const std::string_view text = Metadata(model, kLayoutKey); !text.empty()) {
    ABSL_ASSIGN_OR_RETURN(meshes, ReadMetadata(text));
    if (!Suits(meshes, shardings, of_stages, annotations.devices)) {
      notes.push_back(absl::StrCat("the metadata ", kLayoutKey,
                                   " no longer suits the file's annotations, and is set aside"));
      meshes = AnnotatedMeshes();
    }
  }
  std::map<int, DeviceSharding> shares;
  if (meshes.places.empty()) {
    int64_t index = 0;
    for (auto& [stage, own] : of_stages) {
      if (own.empty()) {
        shares[stage] = ShareOfDevices(index, std::ssize(of_stages), annotations.devices);
        own.push_back(&shares[stage]);
        shardings.push_back(&shares[stage]);
      }
      ++index;
    }
    ABSL_ASSIGN_OR_RETURN(meshes.places, InferMeshes(shardings));
    for (const Mesh& mesh : meshes.places) *meshes.job.add_meshes() = ToProto(mesh);
  }
  if (meshes.has_pipeline_axis) return meshes;
  for (const auto& [stage, own] : of_stages) {
    const Mesh* place = CommonestPlace(own, meshes.places);
    if (place == nullptr) place = &meshes.places[stage % meshes.places.size()];
    meshes.stage_meshes[stage] = place->name();
  }
  return meshes;
}

}  // namespace apcc
