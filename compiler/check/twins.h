// Measures how far rounding to 16 bits may move a model's results.
//
// No fixed tolerance serves: in bf16 a transformer's gradients move by 1%, and those of a network
// of ReLUs and batch norms by 30%. So copies of the oracle run from weights and inputs that are
// changed by one epsilon, which disturbs each layer about as much as its roundings together do.
#ifndef APCC_COMPILER_CHECK_TWINS_H_
#define APCC_COMPILER_CHECK_TWINS_H_

#include <random>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/check/referee.h"
#include "compiler/oracle.h"

namespace apcc {

// Changes each float by a random share of about this size. Whole numbers stay, since they may be
// flags or indices, and both sides hold them exactly.
NamedTensors Nudged(NamedTensors tensors, double share, std::mt19937_64& random);

class Twins {
 public:
  // `start` is the oracle's state. There are no twins unless `epsilon` is a 16-bit type's.
  static absl::StatusOr<Twins> Create(const proto::Program& program, const proto::Job& job,
                                      const NamedTensors& start, double epsilon);

  // Takes the step that has given the oracle `outputs` and left it in `state`.
  Spreads Step(const NamedTensors& inputs, const NamedTensors& outputs, const NamedTensors& state);

 private:
  struct Twin {
    Oracle oracle;
    NamedTensors start;
  };

  Twins() = default;

  double epsilon_ = 0;
  NamedTensors start_;
  std::vector<Twin> twins_;
  std::mt19937_64 random_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_CHECK_TWINS_H_
