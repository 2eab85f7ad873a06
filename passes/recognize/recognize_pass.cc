#include "llvm/ADT/MapVector.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "passes/passes.h"
#include "passes/recognize/attention.h"
#include "passes/recognize/routing.h"
#include "passes/support/block_order.h"

namespace apcc {

#define GEN_PASS_DEF_RECOGNIZEPASS
#include "passes/passes.h.inc"

namespace {

// It leaves later passes room to add up the sizes of values and gradients without overflow. It is
// checked here, where attention's scores are no values any more.
constexpr int64_t kMostBytes = int64_t{1} << 59;

double TotalBytes(ProgramOp program) {
  double bytes = 0;
  for (Operation& op : *program.getBody()) {
    for (Value result : op.getResults()) {
      bytes += static_cast<double>(TypeOf(result).getNumElements()) *
               static_cast<double>(ByteWidth(ElementTypeOf(result)));
    }
  }
  return bytes;
}

struct RecognizePass : impl::RecognizePassBase<RecognizePass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    if (attention) FuseAttentions(program);
    if (routing) llvm::for_each(llvm::to_vector(program.getOps<EinsumOp>()), RouteProduct);
    EraseUnused(*program.getBody());
    // Each layer has made its own copy of the positions and indices that all share.
    mlir::IRRewriter rewriter(&getContext());
    mlir::eliminateCommonSubExpressions(rewriter, getAnalysis<mlir::DominanceInfo>(), program);
    if (TotalBytes(program) > static_cast<double>(kMostBytes)) {
      program.emitError("the model's values together are too large; the limit is ")
          << kMostBytes << " bytes";
      signalPassFailure();
    }
  }

  // A model's layers are alike, so one remark stands for all whose finding begins alike.
  static void FuseAttentions(ProgramOp program) {
    llvm::MapVector<mlir::StringAttr, std::tuple<SoftmaxOp, std::string, int>> findings;
    for (SoftmaxOp softmax : llvm::to_vector(program.getOps<SoftmaxOp>())) {
      const std::string finding = FuseAttention(softmax);
      if (finding.empty()) continue;
      const auto kind =
          mlir::StringAttr::get(program.getContext(), llvm::StringRef(finding).split(':').first);
      ++std::get<int>(findings.try_emplace(kind, softmax, finding, 0).first->second);
    }
    for (auto [softmax, finding, count] : llvm::make_second_range(findings)) {
      mlir::InFlightDiagnostic remark = mlir::emitRemark(softmax.getLoc(), "this attention");
      if (count > 1) remark << ", like " << count - 1 << " more,";
      remark << " " << finding;
    }
  }
};

}  // namespace
}  // namespace apcc
