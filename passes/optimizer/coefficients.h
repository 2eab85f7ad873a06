// The numbers of an update that depend on the step and on the parameter. A mesh computes them as
// f64 vectors, with an element for each parameter, so that they cost no kernel per parameter.
#ifndef APCC_PASSES_OPTIMIZER_COEFFICIENTS_H_
#define APCC_PASSES_OPTIMIZER_COEFFICIENTS_H_

#include <array>

#include "llvm/ADT/DenseMap.h"
#include "passes/optimizer/gradient_norm.h"
#include "passes/optimizer/trained_mesh.h"
#include "proto/job.pb.h"

namespace apcc {

class Coefficients {
 public:
  enum Kind : uint8_t {
    // The learning rate, for adam and adamw divided by 1 - beta1^t.
    kStepSize,
    // 1 - lr * weight_decay. Only for adamw.
    kDecay,
    // 1 / sqrt(1 - beta2^t). Only for adam and adamw.
    kVarianceCorrection,
    // Only if the verdict has one.
    kGradientFactor,
    kKinds,
  };

  // Builds them, and advances the schedule and Adam's counts. The mesh has gradients.
  Coefficients(Builder& b, const proto::Optimizer& settings, const TrainedMesh& mesh,
               const Verdict& verdict);

  // A view with the type of the op's gradient.
  Value For(Builder& b, Kind kind, GradientOp op) const;
  // The scalar learning rate of parameters that have none of their own.
  Value lr() const { return lr_; }

 private:
  using Vectors = std::array<Value, kKinds>;

  Value lr_;
  llvm::DenseMap<Operation*, int64_t> places_;
  llvm::SmallDenseMap<int, Vectors, 2> by_type_;
};

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_COEFFICIENTS_H_
