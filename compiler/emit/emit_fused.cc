#include "compiler/emit/emit_fused.h"

#include "absl/log/check.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

using Node = proto::Expression::Node;

// Collects a kernel's expression and memory accesses, then finds loops that suit them all.
class FusedKernel {
 public:
  // `count` points, in rows of `columns`.
  FusedKernel(const LocalSize& count, const LocalSize& columns)
      : columns_(columns), loops_{count.DividedBy(columns).value_or(count), columns} {}

  Node& AddNode(Value value) {
    nodes_[value] = expression_.nodes_size();
    Node& node = *expression_.add_nodes();
    node.set_type(ElementTypeOf(value));
    return node;
  }
  int NodeOf(Value value) const { return nodes_.at(value); }
  void Alias(Value value, int node) { nodes_[value] = node; }

  void AddSplat(Value value, const HostTensor& splat) {
    if (IsFloat(splat.type)) {
      AddNode(value).set_float_constant(splat.floats[0]);
    } else {
      AddNode(value).set_int_constant(splat.ints[0]);
    }
  }

  // `value` is what the expression calls the memory of `source`.
  void AddInput(Value value, Value source, StridedView view) {
    AddNode(value).set_input(static_cast<int>(inputs_.size()));
    inputs_.emplace_back(source, std::move(view));
  }

  proto::Expression::Store& AddOutput(Value value, Value target, StridedView view) {
    outputs_.emplace_back(target, std::move(view));
    proto::Expression::Store& store = *expression_.add_stores();
    store.set_node(NodeOf(value));
    return store;
  }

  void Write(const InstructionWriter& writer) {
    for (const auto& [value, view] : llvm::concat<Access>(inputs_, outputs_)) {
      loops_ = Checked(CommonLoops(loops_, view.loops()));
    }
    proto::Instruction& instruction = writer.instruction;
    for (const auto& [value, view] : inputs_) {
      writer.Fill(*instruction.add_inputs(), value, view.offset, loops_,
                  Checked(view.StridesFor(loops_)));
    }
    for (const auto& [value, view] : outputs_) {
      writer.Fill(*instruction.add_outputs(), value, view.offset, loops_,
                  Checked(view.StridesFor(loops_)));
    }
    int row_rank = 0;
    for (LocalSize row; row != columns_;) row = row * loops_[loops_.size() - ++row_rank];
    instruction.mutable_fused()->set_row_rank(row_rank);
    instruction.mutable_fused()->set_expression(writer.tables.Intern(expression_));
  }

 private:
  using Access = std::pair<Value, StridedView>;

  static Loops Checked(std::optional<Loops> loops) {
    if (!loops) CHECK(false) << "the views of a fusion share no loops";
    return *std::move(loops);
  }

  LocalSize columns_;
  Loops loops_;
  proto::Expression expression_;
  llvm::DenseMap<Value, int> nodes_;
  SmallVector<Access> inputs_;
  SmallVector<Access> outputs_;
};

void AddOp(Operation& op, FusedKernel& kernel) {
  Value result = op.getResult(0);
  if (const std::optional<HostTensor> splat = SplatValue(result)) {
    return kernel.AddSplat(result, *splat);
  }
  auto map = llvm::dyn_cast<MapOp>(op);
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  const bool is_copy = map && map.getFunction() == proto::CONVERT &&
                       ElementTypeOf(result) == ElementTypeOf(op.getOperand(0));
  // The views and the stores do the work of these.
  if (IsView(&op) || is_copy || (reduce && !reduce.getAlongRow())) {
    return kernel.Alias(result, kernel.NodeOf(op.getOperand(0)));
  }
  Node& node = kernel.AddNode(result);
  for (Value operand : op.getOperands()) node.add_arguments(kernel.NodeOf(operand));
  if (map) {
    node.set_function(map.getFunction());
  } else {
    node.set_row_reduction(reduce.getKind());
  }
}

}  // namespace

void EmitFusion(FusionOp op, const InstructionWriter& writer) {
  mlir::Block& body = *op.getBody();
  // Values per row come from a reduce, so the first map or reduce spans all points.
  Operation& first = *llvm::find_if(body, llvm::IsaPred<MapOp, ReduceOp>);
  const LocalSize count = LocalCount(first.getOperand(0));
  LocalSize columns;
  for (ReduceOp reduce : body.getOps<ReduceOp>()) {
    if (reduce.getAlongRow()) columns = count.DividedBy(LocalCount(reduce)).value_or(columns);
  }
  auto is_per_row = [&](Value value) { return LocalCount(value) != count; };
  auto over_points = [&](Value value) {
    StridedView view = ViewOf(value);
    if (is_per_row(value)) view.Append({columns, {0}});
    return view;
  };

  FusedKernel kernel(count, columns);
  for (auto [argument, input] : llvm::zip(body.getArguments(), op.getInputs())) {
    kernel.AddInput(argument, input, over_points(input));
  }
  for (Operation& inner : body.without_terminator()) AddOp(inner, kernel);
  for (auto [value, result] : llvm::zip(body.getTerminator()->getOperands(), op.getResults())) {
    auto reduce = value.getDefiningOp<ReduceOp>();
    if (reduce && !reduce.getAlongRow()) {
      kernel.AddOutput(value, result, ReductionTarget(reduce)).set_accumulate(reduce.getKind());
    } else {
      kernel.AddOutput(value, result, over_points(result)).set_per_row(is_per_row(result));
    }
  }
  kernel.Write(writer);
}

void NameFusedParts(FusionOp fusion, const InstructionWriter& writer) {
  // For each module, its last op and their number.
  SmallVector<std::pair<SourceName, int>> parts;
  for (Operation& op : *fusion.getBody()) {
    if (!llvm::isa<MapOp, ReduceOp>(op)) continue;
    SourceName source = SourceNameOf(op.getLoc());
    auto* part =
        llvm::find_if(parts, [&](const auto& p) { return p.first.module == source.module; });
    if (part == parts.end()) part = &parts.emplace_back();
    *part = {std::move(source), part->second + 1};
  }
  if (parts.size() == 1) return;
  for (const auto& [source, ops] : parts) {
    proto::Fused::Part& part = *writer.instruction.mutable_fused()->add_parts();
    part.set_origin(writer.tables.InternOrigin(source.name, source.module));
    part.set_ops(ops);
  }
}

void EmitCopy(Value source, Value target, const StridedView& part,
              const InstructionWriter& writer) {
  FusedKernel kernel(LocalCount(source), {});
  if (const std::optional<HostTensor> splat = SplatValue(source)) {
    kernel.AddSplat(source, *splat);
  } else {
    kernel.AddInput(source, source, ViewOf(source));
  }
  kernel.AddOutput(source, target, part);
  kernel.Write(writer);
}

}  // namespace apcc
