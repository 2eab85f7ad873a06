// What the readers of each value ask of its precision.
#ifndef APCC_PASSES_PRECISION_NEEDS_H_
#define APCC_PASSES_PRECISION_NEEDS_H_

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"

namespace apcc {

// A matmul, a convolution or an attention.
bool IsContraction(Operation* op);
// The operands of a product that are multiplied. Those of an attention exclude its biases.
llvm::MutableArrayRef<mlir::OpOperand> FactorsOf(Operation* product);
// Whether the result holds only elements of the operands.
bool OnlyMoves(Operation* op);
// Whether the op ends up in a fusion, and gives a result of its operand's shape.
bool IsPointwise(Operation* op);

struct Needs {
  // Some product depends on it. What follows the last ones, as a loss does, stays in f32.
  bool feeds_product = false;
  // It becomes a score, an angle, a rank or an index, for which 16 bits may be too few.
  bool exact = false;
  // It passes from one kernel to another through memory.
  bool stored = false;
  // Perhaps after moving, it is a product's factor, or the bias that is added to one.
  bool factor = false;
  bool table = false;

  bool MayRound() const { return feeds_product && !exact; }
};

// A product that sums nothing and must stay in f32, as that of positions and frequencies.
bool IsExactOuterProduct(Operation* op, const Needs& result);

llvm::DenseMap<Value, Needs> FindNeeds(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_PRECISION_NEEDS_H_
