// Puts an evaluation program into its training plan, as ir/plan/evaluation.h describes.
#ifndef APCC_COMPILER_EVALUATION_SHARING_H_
#define APCC_COMPILER_EVALUATION_SHARING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "proto/plan.pb.h"

namespace apcc {

// In all three, `evaluation` is as it was emitted, with an arena of its own.

// Fails, naming a tensor, unless both programs store every parameter and buffer alike.
absl::Status CheckCanShare(const proto::Plan& training, const proto::Plan& evaluation);
// By how many bytes the largest arena would grow, leaving aside constants that training lacks.
int64_t PeakGrowth(const proto::Plan& training, const proto::Plan& evaluation);
// Training takes over the constants that only evaluation reads, and grows its arenas if it must.
void NestEvaluation(proto::Plan evaluation, proto::Plan& training);

}  // namespace apcc

#endif  // APCC_COMPILER_EVALUATION_SHARING_H_
