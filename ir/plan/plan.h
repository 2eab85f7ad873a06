// A plan whose tables have been read and checked, from which any rank's program can be had.
//
//   ABSL_ASSIGN_OR_RETURN(Plan plan, Plan::Create(std::move(message)));
//   ABSL_RETURN_IF_ERROR(Verify(plan));
//   ABSL_ASSIGN_OR_RETURN(RankProgram program, plan.Specialize(/*rank=*/3));
#ifndef APCC_IR_PLAN_PLAN_H_
#define APCC_IR_PLAN_PLAN_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/layout/sharding.h"
#include "ir/plan/rank_program.h"
#include "proto/plan.pb.h"

namespace apcc::plan {

inline constexpr int kPlanFormatVersion = 1;

struct PlanTables;

// Immutable and cheap to copy.
class Plan {
 public:
  // Fails with InvalidArgument on a newer format or a reference to something that is not there.
  static absl::StatusOr<Plan> Create(proto::Plan message);

  const proto::Plan& message() const;
  int64_t world_size() const;
  const std::vector<Mesh>& meshes() const;
  const std::vector<Sharding>& shardings() const;
  // `rank` must be below world_size().
  int StageOf(int64_t rank) const;

  // Fails with InvalidArgument if there is no such rank.
  absl::StatusOr<RankProgram> Specialize(int64_t rank) const;

 private:
  explicit Plan(std::shared_ptr<const PlanTables> data) : data_(std::move(data)) {}

  std::shared_ptr<const PlanTables> data_;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_PLAN_H_
