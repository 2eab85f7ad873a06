// What the verifier's tests share.
#ifndef APCC_IR_PLAN_VERIFIER_FIXTURE_H_
#define APCC_IR_PLAN_VERIFIER_FIXTURE_H_

#include <string>

#include "gtest/gtest.h"
#include "ir/plan/plan_builder.h"
#include "ir/plan/verifier.h"

namespace apcc::plan {

// "ok", or the complaint. Visiting every rank must give the same verdict.
inline std::string Verdict(const PlanBuilder& builder) {
  const Plan plan = builder.Build();
  const absl::Status status = Verify(plan);
  EXPECT_EQ(status.code(), Verify(plan, {.every_rank = true}).code()) << status;
  if (status.ok()) return "ok";
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  return std::string(status.message());
}

inline auto& Code(PlanBuilder& b, int stage = 0) {
  return *b.message().mutable_stages(stage)->mutable_sections(0)->mutable_instructions();
}

// A plan on two ranks with a few buffers to misuse.
class RuleTest : public testing::Test {
 protected:
  PlanBuilder b_{"x=2"};
  Value in_ = b_.Input("in", "[4,4]");
  Value t_ = b_.Temporary("t", "[4,4]");
  Value u_ = b_.Temporary("u", "[4,4]");
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_VERIFIER_FIXTURE_H_
