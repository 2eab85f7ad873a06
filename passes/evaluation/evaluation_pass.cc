#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_EVALUATIONPASS
#include "passes/passes.h.inc"

namespace {

struct EvaluationPass : impl::EvaluationPassBase<EvaluationPass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
