#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "mlir/IR/IRMapping.h"
#include "passes/passes.h"
#include "passes/precision/parameters.h"
#include "passes/precision/widening.h"
#include "passes/recompute/segments.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {

#define GEN_PASS_DEF_REMATERIALIZEPASS
#include "passes/passes.h.inc"

namespace {

// Beyond this, computing a chain again may take longer than reading it.
constexpr int kLongestChain = 32;

bool IsRecomputed(Operation* op) { return op->hasAttr(kRecomputedAttr); }

// A value as the forward section, or a repeat of it, would have to keep it, or could make it again.
struct Chain {
  // The one full-size tensor that it reads, if any.
  Value source;
  // The ops from there, counted once per use. 0 for a value that is kept.
  int length = 0;
};

class Rematerializer {
 public:
  void Describe(Operation* op) {
    if (!llvm::isa<MapOp, ReshapeOp>(op)) return;
    Value result = op->getResult(0);
    // What a matmul or a collective reads is in memory anyway, as is what recomputation starts
    // from.
    auto needs_memory = [&](Operation* reader) {
      return !IsMapOrReduce(reader) || (IsRecomputed(reader) && !IsRecomputed(op));
    };
    if (AnyReader(result, needs_memory)) return;
    Chain chain{nullptr, 1};
    for (Value operand : op->getOperands()) {
      const Chain from = ChainOf(operand);
      if (from.source && chain.source && from.source != chain.source) return;
      if (from.source) chain.source = from.source;
      chain.length += from.length;
    }
    // A value that was rounded for storing is kept in place of its wider source.
    if (IsNarrowing(op) && chain.source && !IsHalf(ElementTypeOf(chain.source))) return;
    if (chain.length <= kLongestChain) chains_[result] = chain;
  }

  // Redirects the op's operands to fresh copies of their chains.
  void Rewrite(Operation* op) {
    if (!IsMapOrReduce(op)) {
      // A copy from before another kernel would have to be stored.
      if (!IsView(op) && op->getNumOperands() > 0) copies_.clear();
      return;
    }
    if (IsRecomputed(op)) return;
    mlir::OpBuilder ops(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) operand.set(Copy(ops, operand.get()));
  }

 private:
  Chain ChainOf(Value value) const {
    if (llvm::isa<BroadcastOp>(value.getDefiningOp()) || SplatValue(value)) return {};
    return chains_.lookup_or(value, Chain{value, 0});
  }

  Value Copy(mlir::OpBuilder& ops, Value value) {
    if (!chains_.contains(value)) return value;
    if (!copies_.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands()) Copy(ops, operand);
      ops.clone(*value.getDefiningOp(), copies_);
    }
    return copies_.lookup(value);
  }

  llvm::DenseMap<Value, Chain> chains_;
  mlir::IRMapping copies_;
};

struct RematerializePass : impl::RematerializePassBase<RematerializePass> {
  void runOnOperation() override {
    SectionOp backward = FindSection(getOperation(), "backward");
    if (!backward) return;
    mlir::Block& body = *getOperation().getBody();
    Rematerializer rematerializer;
    for (Operation& op : llvm::make_range(body.begin(), backward->getIterator())) {
      rematerializer.Describe(&op);
    }
    for (Operation* op = backward->getNextNode(); op != nullptr && !llvm::isa<SectionOp>(op);
         op = op->getNextNode()) {
      if (IsRecomputed(op)) rematerializer.Describe(op);
      rematerializer.Rewrite(op);
    }
    for (Operation& op : body) op.removeDiscardableAttr(kRecomputedAttr);
    EraseUnused(body);
  }
};

}  // namespace
}  // namespace apcc
