// A program as completion sees it: factor rules, sizes and the user's annotations, without the IR.
#ifndef APCC_PASSES_COMPLETION_GRAPH_H_
#define APCC_PASSES_COMPLETION_GRAPH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "ir/layout/factor_rule.h"
#include "ir/layout/layout_text.h"

namespace apcc::completion {

// An op and its one result.
struct Node {
  struct Operand {
    // An earlier node, or kConstant.
    int node = 0;
    // The op must take it in the layout in which it arrives.
    bool fixed = false;
  };
  // Stands for a value that any rank can make in any layout, and so neither gives nor takes one.
  static constexpr int kConstant = -1;

  FactorRule rule;
  absl::InlinedVector<Operand, 3> operands;
  Shape shape;
  ElementType type = proto::F32;
  double matmul_flops = 0;
  bool is_parameter = false;
  // A summed factor whose partial results are read only where they are whole, and so cost nothing.
  std::optional<int> free_sum;

  // What the user fixed. A node with a spec is a source, or passes its one operand on unchanged.
  std::optional<Mesh> mesh;
  std::optional<ShardingSpec> spec;
  // A layout from another mesh carries over along axes of the same name, even if sizes differ.
  bool follows_names = false;
};

// In program order.
using Graph = std::vector<Node>;

}  // namespace apcc::completion

#endif  // APCC_PASSES_COMPLETION_GRAPH_H_
