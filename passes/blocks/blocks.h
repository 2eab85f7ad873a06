// A model's repeated blocks, such as a transformer's layers.
//
//   const ForwardPass forward(program);
//   for (const LayerBlock& block : FindBlocks(forward.graph()).blocks) ...
#ifndef APCC_PASSES_BLOCKS_BLOCKS_H_
#define APCC_PASSES_BLOCKS_BLOCKS_H_

#include <cstdint>
#include <vector>

#include "passes/blocks/layer_graph.h"

namespace apcc {

struct Blocks {
  enum class Source : uint8_t {
    kModules,
    kRepetition,
    // The model repeats too little. Each block is one product and what follows it.
    kProducts,
  };

  Source source = Source::kProducts;
  // In order, and disjoint. An embedding or a head is in none.
  std::vector<LayerBlock> blocks;
};

// By module paths, else by repetition: whichever first gives blocks that hold half of the products.
Blocks FindBlocks(const LayerGraph& graph);

}  // namespace apcc

#endif  // APCC_PASSES_BLOCKS_BLOCKS_H_
