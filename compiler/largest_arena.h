// A plan's peak memory, without an estimate.
#ifndef APCC_COMPILER_LARGEST_ARENA_H_
#define APCC_COMPILER_LARGEST_ARENA_H_

#include <algorithm>
#include <cstdint>

#include "proto/plan.pb.h"

namespace apcc {

inline int64_t LargestArena(const proto::Plan& plan) {
  int64_t peak = 0;
  for (const proto::Stage& stage : plan.stages()) peak = std::max(peak, stage.arena_bytes());
  return peak;
}

}  // namespace apcc

#endif  // APCC_COMPILER_LARGEST_ARENA_H_
