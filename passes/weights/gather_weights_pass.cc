#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_GATHERWEIGHTSPASS
#include "passes/passes.h.inc"

namespace {

struct GatherWeightsPass : impl::GatherWeightsPassBase<GatherWeightsPass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
