// The norm of all gradients, and what clipping and loss scaling make of it.
#ifndef APCC_PASSES_OPTIMIZER_GRADIENT_NORM_H_
#define APCC_PASSES_OPTIMIZER_GRADIENT_NORM_H_

#include <vector>

#include "passes/optimizer/trained_mesh.h"
#include "proto/job.pb.h"

namespace apcc {

// Adds up the squares of one mesh's gradients.
class SumOfSquares {
 public:
  explicit SumOfSquares(const TrainedMesh& mesh);

  void Add(Builder& b, Value gradient);
  // A scalar of the mesh. It takes one all-reduce for each set of axes that splits a gradient.
  Value Total(Builder& b) const;
  // Gives the sum as statistics. Unless it `reduces`, they stay partial and nothing is sent.
  void Output(Builder& b, bool reduces) const;

 private:
  struct Terms {
    Axes split;
    SmallVector<Value> values;
  };

  const TrainedMesh& mesh_;
  TensorType type_;
  SmallVector<Terms, 2> terms_;
};

// Scalars of one mesh. Either may be null.
struct Verdict {
  // On every gradient.
  Value factor;
  // False in a step that is skipped.
  Value applies;
};

// For each mesh. `scale` is the loss scale, which the first mesh holds, or null. Gives the norm as
// a statistic, and updates the scale.
std::vector<Verdict> JudgeGradients(Builder& b, const proto::Optimizer& settings,
                                    ArrayRef<TrainedMesh> meshes, Value scale);

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_GRADIENT_NORM_H_
