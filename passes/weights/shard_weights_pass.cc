#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_SHARDWEIGHTSPASS
#include "passes/passes.h.inc"

namespace {

struct ShardWeightsPass : impl::ShardWeightsPassBase<ShardWeightsPass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
