// The part of ValidateJob that checks micro-batches, the pipeline, and where modules are placed.
#ifndef APCC_COMPILER_JOB_VALIDATE_PIPELINE_H_
#define APCC_COMPILER_JOB_VALIDATE_PIPELINE_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/layout/mesh.h"
#include "proto/job.pb.h"

namespace apcc {

inline constexpr int kMaxMicrobatches = 1 << 16;
inline constexpr int kMaxVirtualStages = 1 << 10;

// The part of ValidatePipeline that needs no mesh.
absl::Status ValidateCounts(const proto::Job& job);
// A table is checked later, once the stages and what they send each other are known.
absl::Status ValidatePipeline(const proto::Job& job, absl::Span<const Mesh> meshes);

}  // namespace apcc

#endif  // APCC_COMPILER_JOB_VALIDATE_PIPELINE_H_
