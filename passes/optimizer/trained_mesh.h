// The parameters that one mesh updates. A program without shardings is one such mesh.
#ifndef APCC_PASSES_OPTIMIZER_TRAINED_MESH_H_
#define APCC_PASSES_OPTIMIZER_TRAINED_MESH_H_

#include <string>
#include <string_view>
#include <vector>

#include "ir/dialect/builder.h"

namespace apcc {

struct TrainedMesh {
  std::string name;
  // An f64 that all of its ranks hold.
  TensorType scalar;
  // In the order in which they become ready.
  SmallVector<GradientOp> gradients;

  // An f64 vector with an element for each gradient, which all of its ranks hold.
  TensorType VectorType() const;
  // The mesh's own state, as ir/plan/training_names.h names it.
  Value State(Builder& b, llvm::StringRef role, std::string_view suffix, TensorType type,
              double fill) const;
};

// The mesh of `first` leads, unless that is null, and may have no gradients.
std::vector<TrainedMesh> GroupByMesh(ArrayRef<GradientOp> gradients, Value first);

// The type of an f64 that all ranks of the mesh of `value` hold.
TensorType ScalarBeside(Value value);
// Repeats a scalar over a tensor of type `like`, in that element type.
Value Spread(Builder& b, Value scalar, TensorType like);
void OutputStatistic(Builder& b, std::string_view name, Value value);

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_TRAINED_MESH_H_
