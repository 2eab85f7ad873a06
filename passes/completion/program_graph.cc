#include "passes/completion/program_graph.h"

#include "absl/strings/str_cat.h"
#include "ir/dialect/builder.h"
#include "passes/partition/owned_rows.h"

namespace apcc::completion {
namespace {

// Turns an op's annotation into constraints on its own operands and result.
mlir::LogicalResult ExpandAnnotation(Operation* op, AnnotationAttr annotation) {
  if (!llvm::isa<Computation>(op) || annotation.getOperands().size() != op->getNumOperands() ||
      annotation.getResults().size() != 1) {
    return op->emitOpError("needs an entry in its annotation for each operand and result");
  }
  Builder builder(op);
  for (auto [operand, entry] : llvm::zip(op->getOpOperands(), annotation.getOperands())) {
    if (const auto spec = llvm::dyn_cast<mlir::StringAttr>(entry)) {
      operand.set(builder.Create<ConstraintOp>(operand.get().getType(), operand.get(),
                                               annotation.getMesh(), spec, nullptr));
    }
  }
  if (const auto spec = llvm::dyn_cast<mlir::StringAttr>(annotation.getResults()[0])) {
    builder.ops().setInsertionPointAfter(op);
    auto constraint = builder.Create<ConstraintOp>(op->getResult(0).getType(), op->getResult(0),
                                                   annotation.getMesh(), spec, nullptr);
    op->getResult(0).replaceAllUsesExcept(constraint, constraint);
  }
  return mlir::success();
}

// The constraint in the user's own words.
std::string Quote(ConstraintOp op) {
  if (const std::optional<llvm::StringRef> pattern = op.getPattern()) {
    return absl::StrCat("--shard '", pattern->str(), "=", op.getSpec().str(), "'");
  }
  return absl::StrCat("the spec '", op.getSpec().str(), "' in the annotation of node '",
                      SourceNameOf(op.getLoc()).name, "'");
}

// Whether nothing but `reader` reads the value. A state may be assigned too.
bool IsOnlyReader(Operation* reader, Value value) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand& use) {
    return use.getOwner() == reader ||
           (llvm::isa<AssignOp>(use.getOwner()) && use.getOperandNumber() == 0);
  });
}

}  // namespace

mlir::LogicalResult ExpandAnnotations(ProgramOp program) {
  for (Operation& op : llvm::make_early_inc_range(*program.getBody())) {
    const auto annotation = op.getAttrOfType<AnnotationAttr>(kAnnotationAttr);
    if (annotation && mlir::failed(ExpandAnnotation(&op, annotation))) return mlir::failure();
  }
  return mlir::success();
}

mlir::LogicalResult ProgramGraph::Read(ProgramOp program) {
  for (Operation& op : llvm::make_early_inc_range(*program.getBody())) {
    if (mlir::failed(Add(&op))) return mlir::failure();
  }
  return mlir::success();
}

mlir::LogicalResult ProgramGraph::Add(Operation* op) {
  if (op->getNumResults() != 1 || IsFreeToMake(op)) return mlir::success();
  Value result = op->getResult(0);
  Node node;
  node.shape.assign(ShapeOf(result).begin(), ShapeOf(result).end());
  node.type = ElementTypeOf(result);
  node.is_parameter = llvm::isa<StateOp>(op);
  if (auto computation = llvm::dyn_cast<Computation>(op)) {
    node.rule = computation.getFactorRule();
    node.matmul_flops = computation.getMatmulFlops();
  } else {
    node.rule = FactorRule::Elementwise(node.shape, static_cast<int>(op->getNumOperands()));
  }
  if (auto routed = llvm::dyn_cast<RoutedMatmulOp>(op); routed && FindOwnedRows(routed)) {
    node.free_sum = node.rule.operands[1][0][0];
  }
  const auto annotation = op->getAttrOfType<AnnotationAttr>(kAnnotationAttr);
  if (const MeshAttr mesh = placed_.lookup(op)) node.mesh = mesh.getMesh();
  node.follows_names = !placed_.empty();
  if (annotation) node.mesh = annotation.getMesh().getMesh();
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    node.operands.push_back(
        {nodes_.lookup_or(operand, Node::kConstant),
         annotation && llvm::isa<mlir::StringAttr>(annotation.getOperands()[i])});
  }
  if (auto constraint = llvm::dyn_cast<ConstraintOp>(op)) return AddConstraint(constraint, node);
  Append(op, std::move(node));
  return mlir::success();
}

void ProgramGraph::Append(Operation* op, Node node) {
  nodes_[op->getResult(0)] = static_cast<int>(graph_.size());
  graph_.push_back(std::move(node));
  ops_.push_back(op);
}

mlir::LogicalResult ProgramGraph::AddConstraint(ConstraintOp op, Node& node) {
  const Mesh& mesh = op.getMesh().getMesh();
  absl::StatusOr<ShardingSpec> spec = ParseSpec(mesh, op.getSpec(), node.shape);
  if (!spec.ok()) return op.emitError(spec.status().message());
  // An input or a parameter enters in its annotated layout; it is not moved there.
  Value input = op.getInput();
  const bool names_source = llvm::isa<InputOp, StateOp>(input.getDefiningOp()) &&
                            IsOnlyReader(op, input) && !graph_[nodes_[input]].spec;
  Node& target = names_source ? graph_[nodes_[input]] : node;
  target.mesh = mesh;
  target.spec = *std::move(spec);
  annotations_[names_source ? nodes_[input] : static_cast<int>(graph_.size())] = Quote(op);
  if (names_source) {
    op.replaceAllUsesWith(input);
    op.erase();
  } else {
    Append(op, std::move(node));
  }
  return mlir::success();
}

}  // namespace apcc::completion
