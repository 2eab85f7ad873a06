#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_PRECISIONPASS
#include "passes/passes.h.inc"

namespace {

struct PrecisionPass : impl::PrecisionPassBase<PrecisionPass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
