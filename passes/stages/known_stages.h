// Carries the cuts of a training program over to a second layout of the same model.
#ifndef APCC_PASSES_STAGES_KNOWN_STAGES_H_
#define APCC_PASSES_STAGES_KNOWN_STAGES_H_

#include <optional>

#include "passes/stages/model_graph.h"

namespace apcc::stages {

// Notes on `other`, which may be in another context and has been through no pass yet, in which
// stage `placed` has each node and state.
void CopyStages(ProgramOp placed, ProgramOp other);

// Consumes those notes, if there are any. An op that they do not name goes with its operands.
std::optional<Places> TakeKnownStages(ProgramOp program, const ModelGraph& graph);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_KNOWN_STAGES_H_
