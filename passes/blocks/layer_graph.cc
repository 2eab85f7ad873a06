#include "passes/blocks/layer_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace apcc {

LayerGraph::LayerGraph(std::vector<LayerNode> nodes)
    : nodes_(std::move(nodes)), depths_(nodes_.size()), across_(nodes_.size() + 1) {
  const int count = static_cast<int>(nodes_.size());
  std::vector<int> last_readers(count);
  for (int i = 0; i < count; ++i) {
    last_readers[i] = i;
    for (int operand : nodes_[i].operands) {
      last_readers[operand] = i;
      depths_[i] = std::max(depths_[i], depths_[operand]);
    }
    if (nodes_[i].kind != LayerNode::Kind::kProduct) continue;
    ++depths_[i];
    products_.push_back(i);
  }
  for (int i = 0; i < count; ++i) {
    across_[i + 1] += nodes_[i].bytes;
    across_[last_readers[i] + 1] -= nodes_[i].bytes;
  }
  std::partial_sum(across_.begin(), across_.end(), across_.begin());

  // Nothing crosses the very start, which would always win, and put an embedding into a block.
  int first = 1;
  for (int product : products_) {
    int cheapest = product;
    for (int place = product - 1; place >= first; --place) {
      if (across_[place] < across_[cheapest]) cheapest = place;
    }
    cuts_.push_back(cheapest);
    first = product + 1;
  }
  cuts_.push_back(count);
}

}  // namespace apcc
