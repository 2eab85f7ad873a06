// A running plan that takes and gives tensors as the oracle does.
#ifndef APCC_COMPILER_CHECK_PLAN_RUN_H_
#define APCC_COMPILER_CHECK_PLAN_RUN_H_

#include <initializer_list>
#include <utility>

#include "absl/status/statusor.h"
#include "compiler/check/difference.h"
#include "ir/plan/plan.h"
#include "runtime/session.h"

namespace apcc {

class PlanRun {
 public:
  static absl::StatusOr<PlanRun> Create(const plan::Plan& plan,
                                        const runtime::SessionOptions& options);

  const runtime::Session& session() const { return session_; }

  absl::StatusOr<NamedTensors> Read(std::initializer_list<proto::Tensor::Role> roles) const;
  // Overwrites the part of the plan's state that `state` names.
  absl::Status Load(const NamedTensors& state);
  // Returns the outputs. The oracle skips no step, so one that loss scaling skips is taken again,
  // with the smaller scale.
  absl::StatusOr<NamedTensors> Step(const NamedTensors& inputs);
  absl::StatusOr<NamedTensors> StepOnce(const NamedTensors& inputs);

 private:
  PlanRun(plan::Plan plan, runtime::Session session)
      : plan_(std::move(plan)), session_(std::move(session)) {}

  plan::Plan plan_;
  runtime::Session session_;
};

// The machine epsilon of the coarsest type that the plan computes in.
double EpsilonOf(const plan::Plan& plan);

}  // namespace apcc

#endif  // APCC_COMPILER_CHECK_PLAN_RUN_H_
