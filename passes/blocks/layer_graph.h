// A forward pass as block finding sees it, and the places where it is cheap to cut.
#ifndef APCC_PASSES_BLOCKS_LAYER_GRAPH_H_
#define APCC_PASSES_BLOCKS_LAYER_GRAPH_H_

#include <cstdint>
#include <string>
#include <vector>

namespace apcc {

// An op that makes an activation. Nodes are in the order in which they run.
struct LayerNode {
  enum class Kind : uint8_t {
    // A change of layout. It belongs to no module, as it may serve several.
    kTransfer,
    kLinear,
    kNonlinear,
    // A matmul, a convolution or an attention.
    kProduct,
  };

  Kind kind = Kind::kLinear;
  std::string module;
  // Earlier nodes.
  std::vector<int> operands;
  int64_t bytes = 0;
  // Of a product: equal for those of the same kind and shapes.
  uint64_t signature = 0;
  // Of a product: a number for the parameter that it multiplies by, or -1.
  int weight = -1;
};

// The nodes from `begin` up to `end`.
struct LayerBlock {
  // Its module, if it is one.
  std::string name;
  int begin = 0;
  int end = 0;
  bool operator==(const LayerBlock&) const = default;
};

class LayerGraph {
 public:
  explicit LayerGraph(std::vector<LayerNode> nodes);

  const std::vector<LayerNode>& nodes() const { return nodes_; }
  // The nodes that are products.
  const std::vector<int>& products() const { return products_; }
  // The most products on a path that ends with the node.
  int DepthOf(int node) const { return depths_[node]; }
  // The bytes that nodes before `place` make, and nodes from there on read.
  int64_t BytesAcross(int place) const { return across_[place]; }
  // The last of the cheapest places between a product, by its index in products(), and the one
  // before. The index may be one past the last.
  int CutBefore(int product) const { return cuts_[product]; }

 private:
  std::vector<LayerNode> nodes_;
  std::vector<int> products_;
  std::vector<int> depths_;
  std::vector<int64_t> across_;
  std::vector<int> cuts_;
};

}  // namespace apcc

#endif  // APCC_PASSES_BLOCKS_LAYER_GRAPH_H_
