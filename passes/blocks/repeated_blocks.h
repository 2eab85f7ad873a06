// Finds a model's repeated blocks without any names: as periods in its sequence of products.
#ifndef APCC_PASSES_BLOCKS_REPEATED_BLOCKS_H_
#define APCC_PASSES_BLOCKS_REPEATED_BLOCKS_H_

#include <vector>

#include "passes/blocks/layer_graph.h"

namespace apcc {

// In order. A block begins where the fewest bytes cross, which is on a residual stream.
std::vector<LayerBlock> FindRepeatedBlocks(const LayerGraph& graph);

}  // namespace apcc

#endif  // APCC_PASSES_BLOCKS_REPEATED_BLOCKS_H_
