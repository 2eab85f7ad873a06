// Describes a program to completion.
#ifndef APCC_PASSES_COMPLETION_PROGRAM_GRAPH_H_
#define APCC_PASSES_COMPLETION_PROGRAM_GRAPH_H_

#include <string>
#include <utility>
#include <vector>

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/completion/graph.h"

namespace apcc::completion {

inline bool IsFreeToMake(Operation* op) { return llvm::isa<ConstantOp, IotaOp, MicrobatchOp>(op); }

// Turns the annotations of ops into constraints on their operands and results.
mlir::LogicalResult ExpandAnnotations(ProgramOp program);

class ProgramGraph {
 public:
  // `placed` has the meshes of ops, if the job places modules.
  explicit ProgramGraph(
      llvm::DenseMap<Operation*, MeshAttr> placed = llvm::DenseMap<Operation*, MeshAttr>())
      : placed_(std::move(placed)) {}

  // Erases the constraints on inputs and states, whose nodes take their specs.
  mlir::LogicalResult Read(ProgramOp program);

  const Graph& graph() const { return graph_; }
  // By node.
  const std::vector<Operation*>& ops() const { return ops_; }
  int NodeOf(Value value) const { return nodes_.lookup_or(value, Node::kConstant); }
  std::string AnnotationOf(int node) const { return annotations_.lookup(node); }

 private:
  mlir::LogicalResult Add(Operation* op);
  mlir::LogicalResult AddConstraint(ConstraintOp op, Node& node);
  void Append(Operation* op, Node node);

  llvm::DenseMap<Operation*, MeshAttr> placed_;
  Graph graph_;
  std::vector<Operation*> ops_;
  llvm::DenseMap<Value, int> nodes_;
  llvm::DenseMap<int, std::string> annotations_;
};

}  // namespace apcc::completion

#endif  // APCC_PASSES_COMPLETION_PROGRAM_GRAPH_H_
