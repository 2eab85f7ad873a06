// Computes values that depend on no input.
#ifndef APCC_PASSES_SIMPLIFY_CONSTANT_FOLDER_H_
#define APCC_PASSES_SIMPLIFY_CONSTANT_FOLDER_H_

#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"

namespace apcc {

// Call it for each op in program order. It follows values of moderate size, but makes constants
// only of splats and small results, so that a plan does not grow with the batch or the sequence.
class ConstantFolder {
 public:
  // A constant to replace the op's result, or null.
  Value Fold(Builder& builder, Computation op);
  // An index of the gather that is known to be outside its table.
  std::optional<int64_t> IndexOutside(GatherOp gather) const;
  // Must be called before a value is erased.
  void Forget(Value value) { known_.erase(value); }

 private:
  bool IsKnown(Value value) const;
  HostTensor ValueOf(Value value) const;

  // Results that were computed, but are too large to become constants.
  llvm::DenseMap<Value, HostTensor> known_;
  double work_ = 0;
};

}  // namespace apcc

#endif  // APCC_PASSES_SIMPLIFY_CONSTANT_FOLDER_H_
