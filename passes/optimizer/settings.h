// The optimizer's settings: the job's, and those that attributes give for one model.
#ifndef APCC_PASSES_OPTIMIZER_SETTINGS_H_
#define APCC_PASSES_OPTIMIZER_SETTINGS_H_

#include "ir/dialect/ops.h"
#include "proto/job.pb.h"

namespace apcc {

// On a parameter that a group gives settings of its own.
inline constexpr llvm::StringLiteral kLrAttr = "apcc.lr";
inline constexpr llvm::StringLiteral kWeightDecayAttr = "apcc.weight_decay";
// On a program whose loss is to be scaled.
inline constexpr llvm::StringLiteral kScalesLossAttr = "apcc.scales_loss";

// Fills in what is not given, as torch.optim and torch.amp.GradScaler do.
proto::Optimizer WithDefaults(const proto::Optimizer& given);

bool IsAdam(const proto::Optimizer& settings);
// The number in the attribute `name` of `parameter`, if it has one.
std::optional<double> OwnSetting(StateOp parameter, llvm::StringRef name);

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_SETTINGS_H_
