#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_RECOMPUTEPASS
#include "passes/passes.h.inc"

namespace {

struct RecomputePass : impl::RecomputePassBase<RecomputePass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
