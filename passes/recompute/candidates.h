// What a job allows to be recomputed: blocks and attentions, each with the setting that governs it.
#ifndef APCC_PASSES_RECOMPUTE_CANDIDATES_H_
#define APCC_PASSES_RECOMPUTE_CANDIDATES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "passes/blocks/blocks.h"
#include "passes/blocks/forward_pass.h"
#include "proto/job.pb.h"

namespace apcc {

struct Candidate {
  // Its module, if it is one.
  std::string name;
  // In order.
  SmallVector<Operation*> ops;
  // If not, the job demands it.
  bool optional = false;
  // In the program's meshes.
  int mesh = 0;
  // Of a block: what it would keep for the backward pass.
  int64_t activation_bytes = 0;
};

struct Candidates {
  Blocks::Source source = Blocks::Source::kModules;
  std::vector<Candidate> blocks;
  std::vector<Candidate> attentions;
};

Candidates FindCandidates(ProgramOp program, const ForwardPass& forward, const proto::Job& job);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_CANDIDATES_H_
