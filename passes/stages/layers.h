// Lines a model's main ops up, and groups them into the layers of a chain.
#ifndef APCC_PASSES_STAGES_LAYERS_H_
#define APCC_PASSES_STAGES_LAYERS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/stages/chain.h"
#include "passes/stages/op_costs.h"
#include "passes/stages/pins.h"

namespace apcc::stages {

struct LayerOps {
  std::vector<int> ops;
  std::optional<int> stage;
};

// A layer has a product or a table lookup, and ends where the fewest bytes cross. If that gives
// fewer than `stages`, any op on a parameter makes one. Fails if a module that the job places reads
// from a later stage.
absl::StatusOr<std::vector<LayerOps>> FindLayers(const ModelGraph& graph, const Pins& pins,
                                                 int64_t stages);

Chain MakeChain(const ModelGraph& graph, ArrayRef<LayerOps> layers, ArrayRef<OpCost> costs);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_LAYERS_H_
