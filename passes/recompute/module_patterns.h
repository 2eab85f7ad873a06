// Checks the patterns by which a job sets recomputation for single modules.
#ifndef APCC_PASSES_RECOMPUTE_MODULE_PATTERNS_H_
#define APCC_PASSES_RECOMPUTE_MODULE_PATTERNS_H_

#include "absl/status/status.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// Fails on one that matches no module of the program, and suggests the nearest.
absl::Status CheckRecomputedModules(const proto::Program& program, const proto::Job& job);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_MODULE_PATTERNS_H_
