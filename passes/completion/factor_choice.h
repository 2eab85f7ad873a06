// Chooses which factor of a dimension an annotation splits, when the user named only axes.
//
// The columns of a fused QKV weight are later cut into three, and each third is reshaped into
// heads. Following the dimension through the whole graph finds that structure, 3*6*8, and that the
// 3 must stay whole. Splitting the heads then needs no reshard.
#ifndef APCC_PASSES_COMPLETION_FACTOR_CHOICE_H_
#define APCC_PASSES_COMPLETION_FACTOR_CHOICE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "passes/completion/graph.h"

namespace apcc::completion {

class FactorChoice {
 public:
  explicit FactorChoice(const Graph& graph);

  // The layout that splits dimension `dim` of the node's result over `axes`.
  DimLayout Choose(int node, int dim, const Axes& axes);
  // `layout` of that dimension, with its innermost factor split over `axis` too.
  DimLayout SplitInnermost(int node, int dim, const DimLayout& layout, const AxisRef& axis);

  // The sizes of the pieces into which the graph's ops cut a factor of the node's rule, outermost
  // first.
  Shape Pieces(int node, int factor);

 private:
  // Dimensions and factors that are the same range of indices. A place in it is the product of the
  // sizes inside that place: 1 is the inner end, and `size` the outer.
  struct Range {
    int64_t size = 1;
    int parent = 0;
    // Where some op cuts the range. Ascending, and each divides the next.
    std::vector<int64_t> cuts;
    // Stretches between two places that some op needs whole.
    std::vector<std::pair<int64_t, int64_t>> whole;

    bool AddCut(int64_t place);
    bool AddWhole(int64_t low, int64_t high);
  };
  // `part` is the stretch of `range` that starts at the place `low`.
  struct Nesting {
    int range;
    int part;
    int64_t low;
  };

  int AddRange(int64_t size);
  int Find(int range);
  void Link(const TensorFactors& tensor, int first_dim, int first_factor);
  bool Reconcile(const Nesting& nesting);

  std::vector<Range> ranges_;
  std::vector<Nesting> nestings_;
  // The range of each node's first dimension. The others follow it.
  std::vector<int> first_dims_;
  std::vector<int> first_factors_;
};

}  // namespace apcc::completion

#endif  // APCC_PASSES_COMPLETION_FACTOR_CHOICE_H_
