#include "passes/precision/widening.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"
#include "passes/precision/parameters.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

// Two 16-bit tensors take no more reading than one in f32.
constexpr size_t kMostSources = 2;
constexpr int kLongestChain = 16;

// Whether the value is a sum over rows, which its own kernel cannot read.
bool IsAccumulated(Value value) {
  auto reduce = RootOf(value).getDefiningOp<ReduceOp>();
  return reduce && (RankOf(reduce) == 0 || reduce.getDims().empty() ||
                    reduce.getDims().front() != RankOf(reduce));
}

// The maps that give an f32 value from 16-bit tensors and broadcasts.
struct Chain {
  llvm::SmallSetVector<Value, kMostSources> sources;
  int length = 0;
};

class Sinker {
 public:
  void Visit(Operation* op) {
    if (llvm::isa<SectionOp, AssignOp>(op)) chains_.shrink_and_clear();
    if (IsView(op) || op->getNumOperands() == 0) return;
    if (!IsMapOrReduce(op) || llvm::any_of(op->getOperands(), IsAccumulated)) copies_ = {};
    if (!IsMapOrReduce(op)) return;
    if (auto map = llvm::dyn_cast<MapOp>(op)) Describe(map);
    // A link of a chain is only ever run as a copy.
    if (chains_.contains(op->getResult(0))) return;
    mlir::OpBuilder ops(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) operand.set(Repeat(ops, operand.get()));
  }

 private:
  // The chain that `value` shows in the same order, if any.
  const Chain* FindChain(Value value) const {
    const auto found = chains_.find(BehindReshapes(value));
    return found != chains_.end() ? &found->second : nullptr;
  }

  void Describe(MapOp op) {
    // What another kernel reads is in memory anyway.
    if (ElementTypeOf(op.getType()) != proto::F32 || AnyReader(op, std::not_fn(IsMapOrReduce)))
      return;
    Chain chain{.length = 1};
    for (Value operand : op.getInputs()) {
      if (const Chain* from = FindChain(operand)) {
        chain.sources.insert_range(from->sources);
        chain.length += from->length;
      } else if (IsHalf(ElementTypeOf(operand))) {
        chain.sources.insert(operand);
      } else if (!operand.getDefiningOp<BroadcastOp>() && !SplatValue(operand)) {
        return;
      }
    }
    if (!chain.sources.empty() && chain.sources.size() <= kMostSources &&
        chain.length <= kLongestChain) {
      chains_[op] = chain;
    }
  }

  Value Repeat(mlir::OpBuilder& ops, Value value) {
    if (!chains_.contains(RootOf(value))) return value;
    if (!copies_.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands()) Repeat(ops, operand);
      ops.clone(*value.getDefiningOp(), copies_);
    }
    return copies_.lookup(value);
  }

  llvm::DenseMap<Value, Chain> chains_;
  // Those made since a kernel last had to end.
  mlir::IRMapping copies_;
};

}  // namespace

bool IsWidening(Operation* op) {
  return IsMap(op, proto::CONVERT) && IsHalf(ElementTypeOf(op->getOperand(0))) &&
         ElementTypeOf(op->getResult(0)) == proto::F32;
}

bool IsNarrowing(Operation* op) {
  return IsMap(op, proto::CONVERT) && ElementTypeOf(op->getOperand(0)) == proto::F32 &&
         IsHalf(ElementTypeOf(op->getResult(0)));
}

void SinkWidenings(ProgramOp program) {
  Sinker sinker;
  for (Operation& op : *program.getBody()) sinker.Visit(&op);
}

}  // namespace apcc
