// One micro-batch's rows of the program's values.
#ifndef APCC_PASSES_MICROBATCH_ROWS_H_
#define APCC_PASSES_MICROBATCH_ROWS_H_

#include <cstdint>
#include <tuple>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/microbatch/inputs.h"
#include "passes/microbatch/place.h"

namespace apcc::microbatch {

// Each new op comes directly after the one that it stands for. The originals stay, and go on
// computing the whole batch for whoever reads them.
class Rows {
 public:
  explicit Rows(const SplitInputs& inputs) : inputs_(inputs) {}

  // Makes the rows from those of the value's operands where it can, and else gathers them.
  Value Of(Value value, const Place& place);
  // The op for one micro-batch. If it reduces the batch, that gives a term of the whole result.
  Value Narrow(Operation* op, const Passage& passage);
  // The value is computed once, so its rows are to be gathered.
  void KeepWhole(Value value) { whole_.insert(value); }
  // `constraint`, which is on a value with the batch at `place`, for all micro-batches' rows.
  Value ConstrainStacked(Value stacked, ConstraintOp constraint, const Place& place) const;
  // Erases what nothing reads any more.
  void CleanUp(ProgramOp program);

 private:
  // Null unless `value` is an input, perhaps constrained, that the runtime cuts at `place`.
  Value StackedInput(Value value, const Place& place);
  Value Make(Value value, const Place& place);
  Value& Known(Value value, const Place& place) {
    return known_[{value, place.dim, place.size, place.inner}];
  }

  const SplitInputs& inputs_;
  llvm::DenseMap<std::tuple<Value, int64_t, int64_t, int64_t>, Value> known_;
  llvm::DenseMap<Value, Value> stacked_;
  llvm::DenseSet<Value> whole_;
};

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_ROWS_H_
