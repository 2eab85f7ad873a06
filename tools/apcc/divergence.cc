#include "tools/apcc/divergence.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace apcc::cli {
namespace {

constexpr int64_t kMostBadSteps = 10;

}  // namespace

std::optional<Divergence> DivergenceWatch::Judge(const StepRecord& record, bool is_last) {
  const double loss = record.loss.value_or(0);
  const bool skipped = record.statistics.skipped.value_or(false);
  if (std::isfinite(loss)) {
    bad_steps_ = 0;
    has_had_finite_loss_ = true;
    if (!skipped || record.statistics.loss_scale.value_or(1) > runtime::kLeastLossScale)
      return std::nullopt;
    return Divergence{"the gradients are not finite at any loss scale",
                      "lower --lr, or try --precision bf16"};
  }
  ++bad_steps_;
  const std::string fact = absl::StrCat("the loss is ", loss);
  if (!skipped) {
    return Divergence{fact, record.step == 0 ? "look at the data and the weights"
                                             : "look at that batch, or lower --lr"};
  }
  if (bad_steps_ < kMostBadSteps && (!is_last || has_had_finite_loss_)) return std::nullopt;
  return Divergence{
      bad_steps_ == 1 ? fact : absl::StrCat(fact, ", the last of ", bad_steps_, " such in a row"),
      "look at those batches, lower --lr, or try --precision bf16"};
}

}  // namespace apcc::cli
