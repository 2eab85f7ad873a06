// Tells the user where a model was cut.
#ifndef APCC_PASSES_STAGES_CUT_SUMMARY_H_
#define APCC_PASSES_STAGES_CUT_SUMMARY_H_

#include <string>

#include "passes/stages/layers.h"

namespace apcc::stages {

// Stage s has the layers from `bounds[s]` up to `bounds[s + 1]`.
std::string SummarizeCuts(const ModelGraph& graph, ArrayRef<LayerOps> layers, const Chain& chain,
                          ArrayRef<int> bounds);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_CUT_SUMMARY_H_
