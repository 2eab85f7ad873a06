// Completes the program's layouts, and writes them into the types.
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/completion/explanation.h"
#include "passes/completion/program_graph.h"
#include "passes/completion/propagation.h"
#include "passes/passes.h"
#include "passes/stages/module_meshes.h"
#include "passes/support/job_option.h"

namespace apcc {

#define GEN_PASS_DEF_COMPLETEPASS
#include "passes/passes.h.inc"

namespace {

using completion::IsFreeToMake;
using completion::Node;
using completion::ProgramGraph;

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
    std::optional<Cluster> machines = ClusterFromOption(cluster.getValue(), program);
    if (!machines) return mlir::failure();
    mlir::Block& body = *program.getBody();
    if (mlir::failed(completion::ExpandAnnotations(program))) return mlir::failure();
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return mlir::failure();
    ProgramGraph described(stages::PlaceModules(program, *settings));
    if (mlir::failed(described.Read(program))) return mlir::failure();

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
