// Reads a program's forward pass into a LayerGraph.
#ifndef APCC_PASSES_BLOCKS_FORWARD_PASS_H_
#define APCC_PASSES_BLOCKS_FORWARD_PASS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/blocks/layer_graph.h"

namespace apcc {

bool IsProduct(Operation* op);
// What the rank with the most holds of a value, which need have no sharding. A splat takes nothing.
int64_t HeldBytes(Value value);

// The ops before the backward section. The program must keep them while this lives.
class ForwardPass {
 public:
  explicit ForwardPass(ProgramOp program);

  ArrayRef<Operation*> ops() const { return ops_; }
  bool Contains(Operation* op) const { return facts_.contains(op); }
  // The op's index in ops().
  int PlaceOf(Operation* op) const { return facts_.at(op).place; }

  // Made without any parameter, as masks, positions and random keys are.
  bool IsTable(Operation* op) const { return !facts_.at(op).from_parameter; }
  // Made from parameters, and from no input.
  bool IsWeight(Operation* op) const { return !IsTable(op) && !facts_.at(op).from_input; }

  // Its nodes are all the other ops, except views.
  const LayerGraph& graph() const { return *graph_; }
  Operation* OpOf(int node) const { return node_ops_[node]; }

 private:
  struct Facts {
    int place = 0;
    bool from_input = false;
    bool from_parameter = false;
    // The place of the first parameter that it is made from.
    int parameter = -1;
    // The node that it is, or is a view of.
    int node = -1;
  };

  LayerNode Describe(Operation* op) const;

  std::vector<Operation*> ops_;
  llvm::DenseMap<Operation*, Facts> facts_;
  std::vector<Operation*> node_ops_;
  std::optional<LayerGraph> graph_;
};

}  // namespace apcc

#endif  // APCC_PASSES_BLOCKS_FORWARD_PASS_H_
