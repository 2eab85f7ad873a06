#include "commands/divergence.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "ir/layout/element_type.h"
#include "ir/plan/written_tensors.h"
#include "runtime/plan_tensors.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

constexpr int64_t kMostBadSteps = 10;

std::optional<std::string> FindUpdatedBuffer(const proto::Plan& plan) {
  const proto::Tensor* buffer = plan::FindWrittenTensor(plan, [](const proto::Tensor& tensor) {
    return IsFloat(tensor.type()) && runtime::IsWeight(tensor) && !tensor.trained();
  });
  if (buffer == nullptr) return std::nullopt;
  return std::string(buffer->name());
}

}  // namespace

DivergenceWatch::DivergenceWatch(const plan::Plan& plan)
    : updated_buffer_(FindUpdatedBuffer(plan.message())) {}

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
  if (updated_buffer_) {
    return Divergence{absl::StrCat(fact, ", and skipping the step does not undo its update of ",
                                   Quoted(*updated_buffer_)),
                      "look at that batch, lower --lr, or try --precision bf16"};
  }
  if (bad_steps_ < kMostBadSteps && (!is_last || has_had_finite_loss_)) return std::nullopt;
  return Divergence{
      bad_steps_ == 1 ? fact : absl::StrCat(fact, ", the last of ", bad_steps_, " such in a row"),
      "look at those batches, lower --lr, or try --precision bf16"};
}

}  // namespace apcc::cli
