#include "passes/microbatch/refusals.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "passes/microbatch/statistics.h"
#include "support/names/names.h"

namespace apcc::microbatch {
namespace {

constexpr llvm::StringLiteral kNoMicrobatches = "use --microbatches 1";

// What `cause` gives, as seen from `op`.
std::string ResultOf(Operation* cause, Operation* op) {
  const std::string name = SourceNameOf(cause->getLoc()).name;
  const bool is_other = !name.empty() && name != SourceNameOf(op->getLoc()).name;
  return absl::StrCat("a result over the whole batch",
                      is_other ? ", from " + Quoted(name) + "," : "");
}

}  // namespace

mlir::LogicalResult RefuseCoupling(Operation* op) {
  if (llvm::isa<NormalizeOp>(op)) return RefuseFeedback(op, {op, true});
  return op->emitError("this ")
         << op->getName().stripDialect()
         << " couples the examples of the batch, so micro-batches would change the result; "
         << kNoMicrobatches
         << ", or, if the batch is not the inputs' first dimension, name its dimension with "
            "--microbatch-dim";
}

mlir::LogicalResult RefuseFeedback(Operation* op, Cause cause) {
  if (!llvm::isa<NormalizeOp, ReduceOp>(cause.op)) return RefuseCoupling(cause.op);
  mlir::InFlightDiagnostic error = op->emitError("each example needs ");
  error << ResultOf(cause.op, op);
  if (!cause.takes_statistics) {
    return error << " here, so micro-batches would change the result; " << kNoMicrobatches;
  }
  return error << " here, as in a batch norm in training, so micro-batches would change the "
                  "result; "
               << kNoMicrobatches
               << ", or let each take its own statistics with --microbatch-statistics";
}

mlir::LogicalResult RefuseLoss(Operation* op, Cause cause) {
  if (cause.takes_statistics) return RefuseFeedback(op, cause);
  return op->emitError("the loss depends on ")
         << ResultOf(cause.op, op)
         << " in a way that is not linear, so it is no sum over micro-batches; " << kNoMicrobatches
         << ", or make the loss a sum over examples, with a denominator that depends only on "
            "inputs";
}

mlir::LogicalResult RefuseOwnStatistic(Operation* op, Operation* cause) {
  return op->emitError(
             "with --microbatch-statistics, each micro-batch has its own value of this, from ")
         << Quoted(SourceNameOf(cause->getLoc()).name)
         << ", so the step cannot give one; leave that output out, or " << kNoMicrobatches;
}

mlir::LogicalResult CheckOwnStatistics(Operation* op, int64_t size, int64_t count) {
  if (size % count != 0) {
    return op->emitError("--microbatch-statistics needs micro-batches of one size, but ")
           << count << " does not divide the batch of " << size << "; change --microbatches";
  }
  if (SampleSize(op) < 2 * count) {
    return op->emitError("with --microbatch-statistics, each of ")
           << count << " micro-batches has a single value in each channel; lower --microbatches";
  }
  return mlir::success();
}

}  // namespace apcc::microbatch
