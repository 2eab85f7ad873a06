#include "llvm/ADT/DenseMap.h"
#include "passes/fusion/views.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/execution.h"
#include "passes/support/op_kinds.h"

namespace apcc {

#define GEN_PASS_DEF_REUSEBUFFERSPASS
#include "passes/passes.h.inc"

namespace {

// The state or the accumulator that `result` is the next value of, or null.
Value AssignedState(Value result) {
  for (Operation* user : result.getUsers()) {
    if (auto assign = llvm::dyn_cast<AssignOp>(user)) return assign.getState();
    if (auto carry = llvm::dyn_cast<CarryOp>(user)) return carry.getAccumulator();
    Value further = llvm::isa<ReshapeOp>(user) ? AssignedState(user->getResult(0)) : nullptr;
    if (further && further.getDefiningOp<AccumulatorOp>()) return further;
  }
  return nullptr;
}

// Whether the op's kernel can write result `r` over operand `i`.
bool KernelAllows(Operation* op, unsigned r, unsigned i) {
  if (auto collective = llvm::dyn_cast<CollectiveOp>(op)) {
    return collective.getKind() == proto::ALL_REDUCE && r == i;
  }
  if (auto scatter = llvm::dyn_cast<ScatterAddOp>(op)) {
    return scatter.getBase() && i == op->getNumOperands() - 1;
  }
  if (auto einsum = llvm::dyn_cast<EinsumOp>(op)) {
    return einsum.getAddend() && i == op->getNumOperands() - 1;
  }
  auto fusion = llvm::dyn_cast<FusionOp>(op);
  if (!fusion) return false;
  // A kernel passes over a row once for each of its reductions.
  auto reduces = fusion.getBody()->getOps<ReduceOp>();
  return llvm::none_of(reduces, [](ReduceOp reduce) { return reduce.getAlongRow(); }) &&
         !fusion.getBody()->getTerminator()->getOperand(r).getDefiningOp<ReduceOp>();
}

class Reuse {
 public:
  explicit Reuse(mlir::Block& body) {
    SectionOp section;
    for (Operation& op : body) {
      if (auto marker = llvm::dyn_cast<SectionOp>(op)) section = marker;
      if (section && section.getNumber()) loop_sections_[&op] = section;
      for (Value operand : op.getOperands().drop_front(llvm::isa<AssignOp, CarryOp>(op) ? 1 : 0)) {
        Reads& reads = reads_[RootOf(operand)];
        reads.times_by_last = reads.last == &op ? reads.times_by_last + 1 : 1;
        reads.last = &op;
        reads.outlives_step |= llvm::isa<AssignOp, CarryOp, OutputOp>(op);
        auto collective = llvm::dyn_cast<CollectiveOp>(op);
        if (collective && collective.getKind() != proto::BROADCAST && !reads.first_collective) {
          reads.first_collective = &op;
        }
      }
    }
  }

  // The operand that result `r` overwrites, or -1.
  int64_t Choose(Operation* op, unsigned r, ArrayRef<int64_t> taken) const {
    Value result = op->getResult(r);
    Value state = AssignedState(result);
    // A bucket can have thousands of tensors, and each only its own place.
    const bool is_collective = llvm::isa<CollectiveOp>(op);
    const unsigned end = std::min(is_collective ? r + 1 : ~0U, op->getNumOperands());
    for (unsigned i = is_collective ? r : 0; i < end; ++i) {
      Value root = RootOf(op->getOperand(i));
      const bool is_source = IsSource(root.getDefiningOp());
      // A call may only overwrite what it has made itself.
      Operation* section = loop_sections_.lookup(op);
      const bool is_own =
          section == nullptr || section == loop_sections_.lookup(root.getDefiningOp());
      const bool is_taken = !is_collective && llvm::is_contained(taken, i);
      if ((state ? root == state : !is_source && is_own) && !is_taken && KernelAllows(op, r, i) &&
          IsDeadAfter(op, i) && ElementTypeOf(root) == ElementTypeOf(result) &&
          LocalCount(root) == LocalCount(result)) {
        return i;
      }
    }
    return -1;
  }

 private:
  struct Reads {
    Operation* last = nullptr;
    int times_by_last = 0;
    Operation* first_collective = nullptr;
    bool outlives_step = false;
  };

  bool IsDeadAfter(Operation* op, unsigned i) const {
    Value root = RootOf(op->getOperand(i));
    const Reads reads = reads_.lookup(root);
    // Overwriting what is being sent would make compute wait for the send. A state's assignment
    // would wait as long.
    const bool may_be_in_flight = !root.getDefiningOp<StateOp>() &&
                                  reads.first_collective != nullptr && reads.first_collective != op;
    return reads.last == op && !reads.outlives_step && !may_be_in_flight &&
           reads.times_by_last == 1 && IsWholeBuffer(op->getOperand(i));
  }

  llvm::DenseMap<Value, Reads> reads_;
  llvm::DenseMap<Operation*, Operation*> loop_sections_;
};

struct ReuseBuffersPass : impl::ReuseBuffersPassBase<ReuseBuffersPass> {
  void runOnOperation() override {
    const Reuse reuse(*getOperation().getBody());
    for (Operation& op : *getOperation().getBody()) {
      if (!llvm::isa<FusionOp, CollectiveOp, ScatterAddOp, EinsumOp>(op)) continue;
      SmallVector<int64_t> sources;
      for (unsigned r = 0; r < op.getNumResults(); ++r) {
        sources.push_back(reuse.Choose(&op, r, sources));
      }
      if (llvm::any_of(sources, [](int64_t source) { return source >= 0; })) {
        op.setDiscardableAttr(kInPlaceAttr, mlir::DenseI64ArrayAttr::get(&getContext(), sources));
      }
    }
  }
};

}  // namespace
}  // namespace apcc
