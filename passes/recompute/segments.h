// Decides which ops of the forward pass are computed again together.
#ifndef APCC_PASSES_RECOMPUTE_SEGMENTS_H_
#define APCC_PASSES_RECOMPUTE_SEGMENTS_H_

#include <string>
#include <vector>

#include "passes/blocks/forward_pass.h"
#include "passes/recompute/search.h"
#include "proto/job.pb.h"

namespace apcc {

// On an op that repeats one of the forward pass, until the rematerialize pass.
inline constexpr llvm::StringLiteral kRecomputedAttr = "apcc.recomputed";

inline constexpr int kNoSegment = -1;

struct Segments {
  // For each op of the forward pass, by its place. What stays inside a segment is not kept.
  std::vector<int> of_op;
  // For the user, as in "4 of 12 blocks, 'h.0' to 'h.3'". Empty if there are no segments.
  std::string summary;
};

// Whether the job asks for `mode` anywhere.
bool AsksFor(const proto::Job& job, proto::Recompute mode);

// All that the job leaves to `auto`.
RecomputeChoice MostRecomputation(ProgramOp program, const proto::Job& job);
// Tells the pass how much of that to take. By default it takes nothing.
void SetRecomputeChoice(ProgramOp program, const RecomputeChoice& choice);

// Consumes the program's choice.
Segments ChooseSegments(ProgramOp program, const ForwardPass& forward, const proto::Job& job);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_SEGMENTS_H_
