#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_MICROBATCHPASS
#include "passes/passes.h.inc"

namespace {

struct MicrobatchPass : impl::MicrobatchPassBase<MicrobatchPass> {
  using Base::Base;

  void runOnOperation() override {}
};

}  // namespace
}  // namespace apcc
