#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_PLACESTAGESPASS
#include "passes/passes.h.inc"

namespace {

struct PlaceStagesPass : impl::PlaceStagesPassBase<PlaceStagesPass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
