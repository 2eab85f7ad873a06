#include "passes/blocks/forward_pass.h"

#include <utility>

#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

LayerNode::Kind KindOf(Operation* op) {
  if (IsProduct(op)) return LayerNode::Kind::kProduct;
  if (llvm::isa<ReshardOp>(op)) return LayerNode::Kind::kTransfer;
  auto map = llvm::dyn_cast<MapOp>(op);
  const bool linear =
      map ? llvm::is_contained({proto::ADD, proto::MUL, proto::CONVERT}, map.getFunction())
          : llvm::isa<ConcatOp, GatherOp>(op);
  return linear ? LayerNode::Kind::kLinear : LayerNode::Kind::kNonlinear;
}

}  // namespace

bool IsProduct(Operation* op) {
  auto computation = llvm::dyn_cast<Computation>(op);
  return computation && (llvm::isa<EinsumOp>(op) || computation.getMatmulFlops() > 0);
}

int64_t HeldBytes(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (constant && constant.getValue().isSplat()) return 0;
  if (FindSharding(TypeOf(value)) != nullptr) return LargestShardBytes(value);
  return TypeOf(value).getNumElements() * ByteWidth(ElementTypeOf(value));
}

ForwardPass::ForwardPass(ProgramOp program) {
  const SectionOp backward = FindSection(program, "backward");
  std::vector<LayerNode> nodes;
  for (Operation& op : *program.getBody()) {
    if (&op == backward) break;
    Facts facts{.place = static_cast<int>(ops_.size()), .from_input = llvm::isa<InputOp>(op)};
    if (IsParameter(&op)) {
      facts.from_parameter = true;
      facts.parameter = facts.place;
    }
    for (Value operand : op.getOperands()) {
      const Facts& from = facts_.at(operand.getDefiningOp());
      facts.from_input |= from.from_input;
      facts.from_parameter |= from.from_parameter;
      if (facts.parameter < 0) facts.parameter = from.parameter;
      if (IsView(&op)) facts.node = from.node;
    }
    if (facts.from_input && facts.from_parameter && op.getNumResults() == 1 && !IsView(&op)) {
      facts.node = static_cast<int>(nodes.size());
      nodes.push_back(Describe(&op));
      node_ops_.push_back(&op);
    }
    facts_[&op] = facts;
    ops_.push_back(&op);
  }
  graph_.emplace(std::move(nodes));
}

LayerNode ForwardPass::Describe(Operation* op) const {
  LayerNode node{.kind = KindOf(op),
                 .module = SourceNameOf(op->getLoc()).module,
                 .bytes = HeldBytes(op->getResult(0))};
  for (Value operand : op->getOperands()) {
    const int from = facts_.at(operand.getDefiningOp()).node;
    if (from >= 0) node.operands.push_back(from);
  }
  if (node.kind != LayerNode::Kind::kProduct) return node;
  node.signature = llvm::hash_combine(op->getName(), ShapeOf(op->getResult(0)));
  for (Value operand : op->getOperands().take_front(2)) {
    node.signature = llvm::hash_combine(node.signature, ShapeOf(operand));
    Operation* maker = operand.getDefiningOp();
    if (IsWeight(maker)) node.weight = facts_.at(maker).parameter;
  }
  return node;
}

}  // namespace apcc
