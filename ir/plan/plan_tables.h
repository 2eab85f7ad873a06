// The inside of a Plan, and the three steps that make and use it. Private to //ir/plan.
#ifndef APCC_IR_PLAN_PLAN_TABLES_H_
#define APCC_IR_PLAN_PLAN_TABLES_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ir/layout/sharding.h"
#include "ir/plan/rank_program.h"
#include "proto/plan.pb.h"
#include "support/errors.h"

namespace apcc::plan {

// Far beyond any real plan. They keep a damaged one from overflowing a sum or exhausting memory.
inline constexpr int64_t kMaxElements = int64_t{1} << 58;
inline constexpr int kMaxDimensions = 64;

struct PlanTables {
  struct Extent {
    int mesh = 0;
    Factor factor;
  };

  proto::Plan message;
  std::vector<Mesh> meshes;
  std::vector<Sharding> shardings;
  std::vector<Extent> extents;
  std::vector<std::shared_ptr<const Expression>> expressions;
  std::vector<int> stage_of_rank;
};

// Fills `tables` from its message, and checks everything but the stages' programs.
absl::Status ReadTables(PlanTables& tables);
// The part of that for Plan.values. The shardings must have been read.
absl::Status CheckValues(const PlanTables& tables);
// Checks that whatever a stage refers to exists, and that no size overflows on any rank.
absl::Status CheckStage(const PlanTables& tables, const proto::Stage& stage);
// ReadTables and CheckStage must have passed.
RankProgram SpecializeStage(const PlanTables& tables, int64_t rank);

inline absl::Status CheckIndex(int64_t index, int64_t size, std::string_view what) {
  if (index >= 0 && index < size) return absl::OkStatus();
  return Invalid("there is no ", what, " number ", index);
}

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_PLAN_TABLES_H_
