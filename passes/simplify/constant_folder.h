// Computes values that depend on no input.
#ifndef APCC_PASSES_SIMPLIFY_CONSTANT_FOLDER_H_
#define APCC_PASSES_SIMPLIFY_CONSTANT_FOLDER_H_

#include "absl/container/node_hash_map.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/support/op_signature.h"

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
  // Null if that fails or takes too long.
  const HostTensor* Compute(Computation op);

  // Each layer computes the same masks and positions. By the op's signature and its known operands.
  absl::node_hash_map<OpSignature, HostTensor> computed_;
  // Results that were computed, but are too large to become constants.
  llvm::DenseMap<Value, const HostTensor*> known_;
  double work_ = 0;
};

}  // namespace apcc

#endif  // APCC_PASSES_SIMPLIFY_CONSTANT_FOLDER_H_
