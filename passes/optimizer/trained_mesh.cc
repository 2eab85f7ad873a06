#include "passes/optimizer/trained_mesh.h"

#include "absl/strings/str_cat.h"
#include "llvm/ADT/DenseMap.h"

namespace apcc {
namespace {

TensorType WholeBeside(TensorType other, ArrayRef<int64_t> shape) {
  const TensorType type = MakeTensorType(other.getContext(), proto::F64, shape);
  const Sharding* sharding = FindSharding(other);
  return sharding == nullptr ? type
                             : WithSharding(type, Sharding::Replicated(sharding->mesh, shape));
}

}  // namespace

TensorType TrainedMesh::VectorType() const { return WholeBeside(scalar, {std::ssize(gradients)}); }

Value TrainedMesh::State(Builder& b, llvm::StringRef role, std::string_view suffix, TensorType type,
                         double fill) const {
  return b.State(role, absl::StrCat(name, suffix), type, fill);
}

std::vector<TrainedMesh> GroupByMesh(ArrayRef<GradientOp> gradients, Value first) {
  std::vector<TrainedMesh> meshes;
  llvm::DenseMap<mlir::Type, size_t> places;
  auto mesh_of = [&](Value value) -> TrainedMesh& {
    const TensorType scalar = ScalarBeside(value);
    const auto [place, added] = places.try_emplace(scalar, meshes.size());
    const Sharding* sharding = FindSharding(scalar);
    if (added) meshes.push_back({sharding != nullptr ? sharding->mesh.name() : "", scalar});
    return meshes[place->second];
  };
  if (first) mesh_of(first);
  for (GradientOp op : gradients) mesh_of(op.getParameter()).gradients.push_back(op);
  return meshes;
}

TensorType ScalarBeside(Value value) { return WholeBeside(TypeOf(value), {}); }

Value Spread(Builder& b, Value scalar, TensorType like) {
  return b.Broadcast(b.Convert(scalar, ElementTypeOf(like)), like, {});
}

void OutputStatistic(Builder& b, std::string_view name, Value value) {
  b.Create<OutputOp>(llvm::StringRef(name), value).setStatistic(true);
}

}  // namespace apcc
