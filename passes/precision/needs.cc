#include "passes/precision/needs.h"

#include "passes/support/block_order.h"

namespace apcc {
namespace {

// For ops that are no products.
bool NeedsExactOperands(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map) return llvm::isa<SoftmaxOp, LogSumExpOp, TopKOp>(op);
  const ElementType result = ElementTypeOf(map.getType());
  return map.getFunction() == proto::SIN || map.getFunction() == proto::COS ||
         (map.getFunction() == proto::CONVERT && !IsFloat(result) && result != proto::BOOL);
}

bool IsBias(mlir::OpOperand& operand) {
  auto add = llvm::dyn_cast<MapOp>(operand.getOwner());
  return add && add.getFunction() == proto::ADD && operand.get().getDefiningOp<BroadcastOp>() &&
         IsContraction(RootOf(add.getOperand(1 - operand.getOperandNumber())).getDefiningOp());
}

// What one reader asks, given what is asked of its result.
Needs NeedsOf(mlir::OpOperand& operand, const Needs& result) {
  Operation* op = operand.getOwner();
  if (IsExactOuterProduct(op, result)) {
    return {.feeds_product = result.feeds_product, .exact = true};
  }
  if (IsContraction(op)) {
    const bool is_factor = operand.getOperandNumber() < FactorsOf(op).size();
    return {.feeds_product = true, .exact = !is_factor, .stored = true, .factor = is_factor};
  }
  if (OnlyMoves(op)) {
    Needs needs = result;
    needs.stored |= !llvm::isa<ReshapeOp, BroadcastOp, StopGradientOp>(op);
    needs.table |= llvm::isa<GatherOp>(op);
    return needs;
  }
  return {.feeds_product = result.feeds_product,
          .exact = NeedsExactOperands(op) || (result.exact && llvm::isa<MapOp, SumOp>(op)),
          .stored = !IsPointwise(op) && !llvm::isa<ReduceOp, LogSumExpOp, OutputOp>(op),
          .factor = IsBias(operand) && result.MayRound()};
}

}  // namespace

bool IsContraction(Operation* op) {
  if (auto window = llvm::dyn_cast<WindowOp>(op)) return IsConvolution(window.getKind());
  return llvm::isa<EinsumOp, AttentionOp, RoutedMatmulOp>(op);
}

llvm::MutableArrayRef<mlir::OpOperand> FactorsOf(Operation* product) {
  return product->getOpOperands().take_front(llvm::isa<AttentionOp>(product) ? 3 : 2);
}

bool OnlyMoves(Operation* op) {
  return IsView(op) || llvm::isa<ConcatOp, GatherOp, ConstraintOp, StopGradientOp>(op);
}

bool IsPointwise(Operation* op) {
  return llvm::isa<MapOp, SumOp, SoftmaxOp, NormalizeOp, DropoutOp, ByModeOp>(op);
}

bool IsExactOuterProduct(Operation* op, const Needs& result) {
  auto einsum = llvm::dyn_cast<EinsumOp>(op);
  return einsum && result.exact &&
         einsum.getMatmulFlops() <= 2 * static_cast<double>(einsum.getType().getNumElements());
}

llvm::DenseMap<Value, Needs> FindNeeds(ProgramOp program) {
  llvm::DenseMap<Value, Needs> all;
  // For each value, how many products come after its last reader.
  llvm::DenseMap<Value, int> last_read;
  int products = 0;
  for (Operation& op : llvm::reverse(*program.getBody())) {
    Needs result;
    if (op.getNumResults() == 1) {
      Needs& needs = all[op.getResult(0)];
      // No fusion spans a product.
      needs.stored |= last_read.lookup_or(op.getResult(0), products) != products;
      result = needs;
    }
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      if (!IsFloat(ElementTypeOf(operand.get()))) continue;
      const Needs asked = NeedsOf(operand, result);
      Needs& needs = all[operand.get()];
      needs = {needs.feeds_product || asked.feeds_product, needs.exact || asked.exact,
               needs.stored || asked.stored, needs.factor || asked.factor,
               needs.table || asked.table};
      if (!llvm::isa<OutputOp>(op)) last_read.try_emplace(operand.get(), products);
    }
    if (IsContraction(&op)) ++products;
  }
  return all;
}

}  // namespace apcc
