// A plan as text, for `apcc show`. Each instruction is one line, with its stream, its kind, what
// it writes and reads, and the model's name for its source:
//
//   s0 matmul     h: f32[4,8] <- x: f32[4,16], w: f32[16,8]; signal e0  # fc1
//   s1 wait       e0
//   s1 all_reduce h: f32[4,8] <- h: f32[4,8]; sum over tp, group [0,1], channel 0  # fc1
//
// A view shows its offset unless that is 0, and its strides unless it is dense:
//
//   qkv+8: f32[4,8]{24,1}
#ifndef APCC_IR_PLAN_PLAN_TEXT_H_
#define APCC_IR_PLAN_PLAN_TEXT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"

namespace apcc::plan {

// Lists the meshes and tensors. Then, with a rank, that rank's program with its groups and peers;
// without, each stage once, with the shapes of its first rank. The plan need not be verified.
// Fails with InvalidArgument if there is no such rank.
absl::StatusOr<std::string> PlanText(const Plan& plan, std::optional<int64_t> rank = std::nullopt);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_PLAN_TEXT_H_
