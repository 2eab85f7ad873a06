#include "passes/blocks/blocks.h"

#include <algorithm>
#include <utility>

#include "passes/blocks/module_blocks.h"
#include "passes/blocks/repeated_blocks.h"

namespace apcc {
namespace {

bool CoverEnough(const LayerGraph& graph, const std::vector<LayerBlock>& blocks) {
  const std::vector<int>& products = graph.products();
  int64_t covered = 0;
  for (const LayerBlock& block : blocks) {
    covered += std::ranges::lower_bound(products, block.end) -
               std::ranges::lower_bound(products, block.begin);
  }
  return covered > 0 && 2 * covered >= std::ssize(products);
}

}  // namespace

Blocks FindBlocks(const LayerGraph& graph) {
  Blocks found{Blocks::Source::kModules, FindModuleBlocks(graph)};
  if (CoverEnough(graph, found.blocks)) return found;
  found = {Blocks::Source::kRepetition, FindRepeatedBlocks(graph)};
  if (CoverEnough(graph, found.blocks)) return found;
  found = {};
  for (int product = 0; product < std::ssize(graph.products()); ++product) {
    found.blocks.push_back({"", graph.CutBefore(product), graph.CutBefore(product + 1)});
  }
  return found;
}

}  // namespace apcc
