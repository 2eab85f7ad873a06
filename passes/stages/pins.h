// Which ops the job's own `stage` and `mesh` settings place.
#ifndef APCC_PASSES_STAGES_PINS_H_
#define APCC_PASSES_STAGES_PINS_H_

#include <vector>

#include "absl/status/status.h"
#include "passes/stages/model_graph.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc::stages {

// Fails if a pattern that places a module matches neither a module nor a parameter.
absl::Status CheckPlacedModules(const proto::Program& program, const proto::Job& job);

// For each op, the last settings that place its module, else those that place a parameter which it
// is the first to read. Null for all but main ops and states, and for changes of layout.
using Pins = std::vector<const proto::ModuleSettings*>;
Pins FindPins(const ModelGraph& graph, const proto::Job& job);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_PINS_H_
