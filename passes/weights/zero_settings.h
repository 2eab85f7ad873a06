// What a job's ZeRO settings mean for a program's meshes and parameters.
#ifndef APCC_PASSES_WEIGHTS_ZERO_SETTINGS_H_
#define APCC_PASSES_WEIGHTS_ZERO_SETTINGS_H_

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/dialect/ops.h"
#include "proto/job.pb.h"

namespace apcc {

// For each mesh that holds a parameter, the axes over which ZeRO splits it.
using ZeroAxes = absl::flat_hash_map<Mesh, Axes>;
absl::StatusOr<ZeroAxes> FindZeroAxes(ProgramOp program, const proto::Zero& zero,
                                      int64_t node_size);

bool UsesZero(const proto::Job& job);
// On a tied parameter: its other names, which the patterns of modules match too.
inline constexpr llvm::StringLiteral kAliasesAttr = "apcc.aliases";
int ZeroStageOf(const proto::Job& job, StateOp parameter);
// Fails if a pattern that sets a stage matches no module that has parameters.
absl::Status CheckZeroPatterns(ProgramOp program, const proto::Job& job);

}  // namespace apcc

#endif  // APCC_PASSES_WEIGHTS_ZERO_SETTINGS_H_
