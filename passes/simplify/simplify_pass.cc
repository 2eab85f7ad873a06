// Rewrites that keep a value's type and meaning, and make the program smaller.
#include "ir/dialect/builder.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "passes/passes.h"
#include "passes/precision/widening.h"
#include "passes/simplify/constant_folder.h"
#include "passes/simplify/sink_broadcast.h"
#include "passes/support/block_order.h"

namespace apcc {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/passes.h.inc"

namespace {

Value Simplify(Builder& b, MapOp op) {
  Value x = op.getInputs().front();
  Value y = op.getInputs().back();
  switch (op.getFunction()) {
    case proto::CONVERT:
      // Only taken if the types agree.
      return IsNarrowing(op) && IsWidening(x.getDefiningOp()) ? x.getDefiningOp()->getOperand(0)
                                                              : x;
    case proto::ADD:
      // -0.0 + 0.0 is 0.0, so floats are left alone.
      if (IsFloat(ElementTypeOf(x))) return nullptr;
      return IsSplatOf(y, 0) ? x : (IsSplatOf(x, 0) ? y : nullptr);
    case proto::MUL:
    case proto::AND:
      return IsSplatOf(y, 1) ? x : (IsSplatOf(x, 1) ? y : nullptr);
    case proto::DIV:
      return IsSplatOf(y, 1) ? x : nullptr;
    case proto::POW:
      if (IsSplatOf(y, 1)) return x;
      if (IsSplatOf(y, 2)) return b.Mul(x, x);
      return IsSplatOf(y, 3) ? b.Mul(b.Mul(x, x), x) : nullptr;
    case proto::SELECT:
      return IsSplatOf(x, 1) ? op.getInputs()[1] : (IsSplatOf(x, 0) ? y : nullptr);
    default:
      return nullptr;
  }
}

Value Simplify(Builder& b, ReshapeOp op) {
  auto inner = Producer<ReshapeOp>(op.getInput());
  return inner ? b.Reshape(inner.getInput(), op.getType()) : op.getInput();
}

Value Simplify(Builder& b, BroadcastOp op) {
  if (TypeOf(op.getInput()).getNumElements() == op.getType().getNumElements()) {
    return b.Reshape(op.getInput(), op.getType());
  }
  auto inner = Producer<BroadcastOp>(op.getInput());
  if (!inner) return nullptr;
  return b.Broadcast(inner.getInput(), op.getType(), Pick(op.getDims(), inner.getDims()));
}

// Taking a tensor apart, as `q, k, v = qkv[0], qkv[1], qkv[2]` does, is a view of each part.
// Picking a few rows of many stays a gather, which moves less if the rows are split.
Value Simplify(Builder& b, GatherOp op) {
  const std::optional<HostTensor> index = SplatValue(op.getIndices());
  const int64_t rows = ShapeOf(op.getTable())[op.getAxis()];
  if (!index || TypeOf(op.getIndices()).getNumElements() != 1 || op.getType().getEncoding() ||
      index->ints[0] < 0 || index->ints[0] >= rows || op.getTable().getNumUses() < rows) {
    return nullptr;
  }
  return b.Reshape(b.Slice(op.getTable(), op.getAxis(), index->ints[0], 1), ShapeOf(op));
}

// Padding that changes no sum, or no maximum, becomes the op's own, so that a split image stays
// split.
Value Simplify(Builder& b, WindowOp op) {
  const proto::WindowKind kind = op.getKind();
  Value image = op.getOperand(0);
  SmallVector<WindowAxis> axes = op.getAxes();
  // A convolution's channels are regrouped on the way.
  auto reshape = Producer<ReshapeOp>(image);
  auto concat = Producer<ConcatOp>(reshape ? reshape.getInput() : image);
  if (!concat || op.getType().getEncoding() ||
      ShapeOf(concat).take_back(axes.size()) != op.getImage() ||
      (kind != proto::CONVOLVE && kind != proto::SUM_POOL && kind != proto::MAX_POOL)) {
    return nullptr;
  }
  const double neutral = kind == proto::MAX_POOL ? -std::numeric_limits<double>::infinity() : 0;
  auto is_content = [&](Value piece) { return !IsSplatOf(piece, neutral); };
  const int64_t from_end = RankOf(concat) - concat.getDim();
  if (from_end > std::ssize(axes) || llvm::count_if(concat.getInputs(), is_content) != 1)
    return nullptr;

  WindowAxis& axis = axes.end()[-from_end];
  const auto content = llvm::find_if(concat.getInputs(), is_content);
  for (Value piece : llvm::make_range(concat.getInputs().begin(), content)) {
    axis.pad += ShapeOf(piece)[concat.getDim()];
  }
  SmallVector<int64_t> shape(ShapeOf(image));
  axis.image = shape.end()[-from_end] = ShapeOf(*content)[concat.getDim()];
  SmallVector<Value> inputs(op.getInputs());
  inputs[0] = b.Reshape(*content, shape);
  return b.Window(kind, inputs, axes);
}

std::string Equation(llvm::StringRef left, llvm::StringRef right, llvm::StringRef result) {
  return (left + "," + right + "->" + result).str();
}

Value Simplify(Builder& b, TransposeOp op) {
  if (llvm::is_sorted(op.getOrder())) return op.getInput();
  if (auto inner = Producer<TransposeOp>(op.getInput())) {
    return b.Transpose(inner.getInput(), Pick(inner.getOrder(), op.getOrder()));
  }
  auto einsum = Producer<EinsumOp>(op.getInput());
  if (!einsum || !einsum->hasOneUse()) return nullptr;
  const auto [left, right, result] = einsum.getTerms();
  std::string permuted;
  for (int64_t d : op.getOrder()) permuted += result[d];
  SourceName source = SourceNameOf(einsum.getLoc());
  source.value = SourceNameOf(op.getLoc()).value;
  b.set_location(MakeLocation(op.getContext(), source));
  return b.Create<EinsumOp>(op.getType(), Equation(left, right, permuted), einsum.getLhs(),
                            einsum.getRhs());
}

Value Simplify(Builder& b, EinsumOp op) {
  const auto terms = op.getTerms();
  std::array<std::string, 2> labels = {terms[0].str(), terms[1].str()};
  std::array<Value, 2> operands = {op.getLhs(), op.getRhs()};
  for (int i : {0, 1}) {
    auto transpose = Producer<TransposeOp>(operands[i]);
    if (!transpose) continue;
    for (auto [label, d] : llvm::zip(terms[i], transpose.getOrder())) labels[i][d] = label;
    operands[i] = transpose.getInput();
  }
  if (llvm::equal(operands, op.getOperands())) return nullptr;
  return b.Create<EinsumOp>(op.getType(), Equation(labels[0], labels[1], terms[2]), operands[0],
                            operands[1]);
}

Value Replacement(Builder& b, Computation op) {
  if (Value sunk = SinkBroadcast(b, op)) return sunk;
  if (auto map = llvm::dyn_cast<MapOp>(*op)) return Simplify(b, map);
  if (auto reshape = llvm::dyn_cast<ReshapeOp>(*op)) return Simplify(b, reshape);
  if (auto broadcast = llvm::dyn_cast<BroadcastOp>(*op)) return Simplify(b, broadcast);
  if (auto transpose = llvm::dyn_cast<TransposeOp>(*op)) return Simplify(b, transpose);
  if (auto gather = llvm::dyn_cast<GatherOp>(*op)) return Simplify(b, gather);
  if (auto window = llvm::dyn_cast<WindowOp>(*op)) return Simplify(b, window);
  if (auto einsum = llvm::dyn_cast<EinsumOp>(*op)) return Simplify(b, einsum);
  return nullptr;
}

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  // Every rule looks only at an op's producers, which are already simple, so one sweep is enough.
  void runOnOperation() override {
    mlir::Block& body = *getOperation().getBody();
    ConstantFolder folder;
    for (auto next = body.begin(); next != body.end();) {
      Operation& op = *next++;
      auto computation = llvm::dyn_cast<Computation>(op);
      if (!computation || op.hasAttr(kAnnotationAttr)) continue;
      Operation* previous = op.getPrevNode();
      Builder builder(&op);
      Value replacement = folder.Fold(builder, computation);
      if (!replacement) replacement = Replacement(builder, computation);
      if (!replacement || replacement.getType() != op.getResult(0).getType()) continue;
      folder.Forget(op.getResult(0));
      op.getResult(0).replaceAllUsesWith(replacement);
      op.erase();
      // The new ops take their turn too.
      next = previous != nullptr ? std::next(previous->getIterator()) : body.begin();
    }
    EraseUnused(body);
    for (GatherOp gather : getOperation().getOps<GatherOp>()) {
      if (const std::optional<int64_t> index = folder.IndexOutside(gather)) {
        gather.emitError("index ")
            << *index << " is outside a table of " << ShapeOf(gather.getTable())[gather.getAxis()]
            << " rows, whatever the inputs; check the sizes given with --dim";
        return signalPassFailure();
      }
    }
    mlir::IRRewriter rewriter(&getContext());
    mlir::eliminateCommonSubExpressions(rewriter, getAnalysis<mlir::DominanceInfo>(),
                                        getOperation());
  }
};

}  // namespace
}  // namespace apcc
