// What one micro-batch costs a rank under a mesh's layouts, if one stage held the whole model.
#ifndef APCC_COMPILER_SEARCH_WORK_H_
#define APCC_COMPILER_SEARCH_WORK_H_

#include <cstdint>
#include <map>
#include <vector>

#include "compiler/search/axis_links.h"
#include "compiler/search/problem.h"

namespace apcc::search {

// The type of most of the model's matmul FLOPs.
ElementType MainType(const Model& model);
// The fewest that a step does.
double StepFlops(const Model& model);

// Times count the collectives that compute waits for.
struct Work {
  double forward_seconds = 0;
  double backward_seconds = 0;
  // A part of the backward pass.
  double weight_gradient_seconds = 0;
  ByMode<double> redo_seconds{};
  ByMode<double> kept_bytes{};
  // At some moment besides.
  ByMode<double> passing_bytes{};
};

// A rank's parameters, before ZeRO splits them.
struct Holdings {
  double trained_elements = 0;
  double master_bytes = 0;
  double frozen_bytes = 0;
  // As ops read them.
  double used_bytes = 0;
  double trained_used_bytes = 0;
  double largest_elements = 0;
  // Of tables that a product reads too.
  double shared_elements = 0;
  double trained_tensors = 0;
  // Inputs and buffers.
  double other_bytes = 0;
  // The trained elements whose gradients are summed over each set of axes.
  std::map<AxisSet, double> reduced_elements;
};

class WorkModel {
 public:
  WorkModel(const Problem& problem, const MeshLayout& mesh, AxisLinks& links);

  // The ranks that split the batch, and the axes that ZeRO would take.
  int64_t batch_ways() const { return batch_ways_; }
  AxisSet zero_axes() const { return zero_axes_; }

  Holdings Held() const;
  Work Of(int64_t microbatches) const;
  // No step is quicker: the products at the best rate, and the collectives between them.
  double LeastSeconds() const;

 private:
  struct Shares {
    double work = 1;
    double result = 1;
    double kept = 1;
  };
  struct Product {
    double forward = 0;
    double backward = 0;
    double weight_gradient = 0;
  };

  Shares SharesOf(int node, double rows) const;
  // The rank's part of each of the node's factors.
  Shape LocalSizes(int node, double rows) const;
  Product PriceMatMul(int node, double rows) const;
  Product PriceAttention(int node, double rows) const;
  Product Price(int node, double rows) const;
  void AddTransfers(double rows, Work& work) const;
  int BatchFactorOf(int node) const;

  const Problem& problem_;
  const Model& model_;
  const MeshLayout& mesh_;
  const KernelPrices& kernels_;
  // By axis.
  std::vector<GroupSpread> spreads_;
  int64_t batch_ways_ = 1;
  AxisSet zero_axes_ = 0;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_WORK_H_
