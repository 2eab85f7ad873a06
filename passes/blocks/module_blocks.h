// Finds a model's repeated blocks by its module paths.
#ifndef APCC_PASSES_BLOCKS_MODULE_BLOCKS_H_
#define APCC_PASSES_BLOCKS_MODULE_BLOCKS_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/blocks/layer_graph.h"

namespace apcc {

// "a", "a.b" and "a.b.c", for "a.b.c". They are views of `path`.
std::vector<std::string_view> EnclosingModules(std::string_view path);

// A block for each call of each module that `owner` gives for the path of some node. It gives the
// empty name for a node that is in no block.
std::vector<LayerBlock> FindCalls(const LayerGraph& graph,
                                  absl::FunctionRef<std::string_view(std::string_view)> owner);

// The outermost numbered modules that are more than one linear layer, such as `transformer.h.3` or
// `mlp2`. One that is mostly a chain of like blocks gives way to those: `layer1.0`, not `layer1`.
std::vector<LayerBlock> FindModuleBlocks(const LayerGraph& graph);

}  // namespace apcc

#endif  // APCC_PASSES_BLOCKS_MODULE_BLOCKS_H_
