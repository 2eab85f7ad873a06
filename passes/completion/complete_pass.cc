// Describes the program to completion, and writes its answer into the types.
#include "absl/strings/str_cat.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/completion/explanation.h"
#include "passes/completion/propagation.h"
#include "passes/partition/owned_rows.h"
#include "passes/passes.h"
#include "passes/stages/module_meshes.h"
#include "passes/support/cluster_option.h"
#include "passes/support/job_option.h"

namespace apcc {

#define GEN_PASS_DEF_COMPLETEPASS
#include "passes/passes.h.inc"

namespace {

using completion::Node;

bool IsFreeToMake(Operation* op) { return llvm::isa<ConstantOp, IotaOp, MicrobatchOp>(op); }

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

class ProgramGraph {
 public:
  // `placed` has the meshes of ops, if the job places modules.
  explicit ProgramGraph(llvm::DenseMap<Operation*, MeshAttr> placed) : placed_(std::move(placed)) {}

  mlir::LogicalResult Add(Operation* op) {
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

  const completion::Graph& graph() const { return graph_; }
  const std::vector<Operation*>& ops() const { return ops_; }
  std::string AnnotationOf(int node) const { return annotations_.lookup(node); }

 private:
  void Append(Operation* op, Node node) {
    nodes_[op->getResult(0)] = static_cast<int>(graph_.size());
    graph_.push_back(std::move(node));
    ops_.push_back(op);
  }

  mlir::LogicalResult AddConstraint(ConstraintOp op, Node& node) {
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

  llvm::DenseMap<Operation*, MeshAttr> placed_;
  completion::Graph graph_;
  std::vector<Operation*> ops_;
  llvm::DenseMap<Value, int> nodes_;
  llvm::DenseMap<int, std::string> annotations_;
};

// Brings values into the layouts that their users take, once per value and layout.
class Conformer {
 public:
  Value Conform(Value value, const Sharding& layout, Operation* user) {
    const TensorType type = WithSharding(TypeOf(value), layout);
    if (TypeOf(value) == type) return value;
    if (Value known = conformed_.lookup({value, type})) return known;
    Builder builder(user);
    builder.set_location(value.getLoc());
    Value result;
    if (auto broadcast = value.getDefiningOp<BroadcastOp>()) {
      // Moving what is repeated is cheaper than moving the repetitions.
      Sharding narrow{layout.mesh};
      for (int64_t d : broadcast.getDims()) narrow.dims.push_back(layout.dims[d]);
      result = builder.Create<BroadcastOp>(type, Conform(broadcast.getInput(), narrow, user),
                                           broadcast.getDims());
    } else {
      result = builder.Reshard(value, type);
    }
    return conformed_[{value, type}] = result;
  }

 private:
  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> conformed_;
};

void Apply(Operation* op, const completion::NodeLayouts& layouts, Conformer& conformer) {
  Value result = op->getResult(0);
  const TensorType type = WithSharding(TypeOf(result), layouts.result);
  if (auto constraint = llvm::dyn_cast<ConstraintOp>(op)) {
    Value value = conformer.Conform(constraint.getInput(), layouts.result, op);
    // Even where nothing moves, a reshard keeps partial sums from passing the user's layout by.
    if (!value.getDefiningOp<ReshardOp>()) value = Builder(op).Create<ReshardOp>(type, value);
    result.replaceAllUsesWith(value);
    return op->erase();
  }
  for (auto [operand, layout] : llvm::zip(op->getOpOperands(), layouts.operands)) {
    operand.set(conformer.Conform(operand.get(), layout, op));
  }
  result.setType(type);
  op->removeDiscardableAttr(kAnnotationAttr);
  if (!layouts.scattered) return;
  Builder builder(op);
  builder.ops().setInsertionPointAfter(op);
  auto scattered = builder.Create<ReshardOp>(WithSharding(type, *layouts.scattered), result);
  result.replaceAllUsesExcept(scattered, scattered);
}

// The job's first mesh, else the first that the program mentions, else one rank.
Mesh DefaultMesh(ProgramOp program, const completion::Graph& graph) {
  if (mlir::ArrayAttr meshes = program.getMeshesAttr(); meshes && !meshes.empty()) {
    return llvm::cast<MeshAttr>(meshes[0]).getMesh();
  }
  for (const Node& node : graph) {
    if (node.mesh) return *node.mesh;
  }
  return {};
}

struct CompletePass : impl::CompletePassBase<CompletePass> {
  using Base::Base;

  void runOnOperation() override {
    if (mlir::failed(Complete(getOperation()))) signalPassFailure();
  }

  void Explain(ProgramOp program, const ProgramGraph& described,
               ArrayRef<completion::NodeLayouts> layouts) {
    std::vector<ExplainedValue> values;
    for (auto [n, op, node] : llvm::enumerate(described.ops(), layouts)) {
      ExplainedValue& value = values.emplace_back(
          op->getLoc(), ShardingAttr::get(&getContext(), node.scattered.value_or(node.result)),
          described.AnnotationOf(static_cast<int>(n)), node.causes,
          ElementTypeOf(op->getResult(0)));
      if (!node.scattered) continue;
      value.annotation = "--sequence-parallel " + sequence_parallel.getValue();
      std::erase_if(value.causes, [&](const completion::Cause& cause) {
        return node.result.mesh.axes()[cause.axis].name == sequence_parallel.getValue();
      });
    }
    AttachExplanation(program, values);
  }

  void RemarkIfNothingScatters(const Mesh& mesh, ArrayRef<completion::NodeLayouts> layouts) {
    const std::string& name = sequence_parallel.getValue();
    const std::optional<int> axis = mesh.FindAxis(name);
    if (name.empty() || (axis && mesh.WholeAxis(*axis).size == 1) ||
        llvm::any_of(layouts, [](const auto& node) { return node.scattered.has_value(); })) {
      return;
    }
    mlir::emitRemark(mlir::UnknownLoc::get(&getContext()), "--sequence-parallel ")
        << name << " changes nothing, since no layer sums over that axis; split a layer's input "
        << "features over it with --shard";
  }

  mlir::LogicalResult Complete(ProgramOp program) {
    absl::StatusOr<Cluster> machines = ClusterFromOption(cluster.getValue());
    if (!machines.ok()) return program.emitError(machines.status().message());
    mlir::Block& body = *program.getBody();
    for (Operation& op : llvm::make_early_inc_range(body)) {
      const auto annotation = op.getAttrOfType<AnnotationAttr>(kAnnotationAttr);
      if (annotation && mlir::failed(ExpandAnnotation(&op, annotation))) return mlir::failure();
    }
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return mlir::failure();
    ProgramGraph described(stages::PlaceModules(program, *settings));
    for (Operation& op : llvm::make_early_inc_range(body)) {
      if (mlir::failed(described.Add(&op))) return mlir::failure();
    }

    ReshardPlanner planner(*std::move(machines));
    const Mesh mesh = DefaultMesh(program, described.graph());
    const auto layouts =
        completion::Complete(described.graph(), mesh, planner, sequence_parallel.getValue());
    if (explain) Explain(program, described, layouts);
    RemarkIfNothingScatters(mesh, layouts);
    Conformer conformer;
    for (auto [op, node] : llvm::zip(described.ops(), layouts)) Apply(op, node, conformer);
    for (AssignOp assign : program.getOps<AssignOp>()) {
      assign.getValueMutable().set(
          conformer.Conform(assign.getValue(), ShardingOf(assign.getState()), assign));
    }

    // Constants were made anew for each layout. What is left of them is unused, or an output.
    for (Operation& op : llvm::make_early_inc_range(llvm::reverse(body))) {
      if (mlir::isOpTriviallyDead(&op)) {
        op.erase();
      } else if (IsFreeToMake(&op) && FindSharding(TypeOf(op.getResult(0))) == nullptr) {
        Value value = op.getResult(0);
        value.setType(WithSharding(TypeOf(value), Sharding::Replicated(mesh, ShapeOf(value))));
      }
    }
    return mlir::success();
  }
};

}  // namespace
}  // namespace apcc
