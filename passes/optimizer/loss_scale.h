// Dynamic loss scaling, as torch.amp.GradScaler. The scale is state of the loss's mesh alone.
#ifndef APCC_PASSES_OPTIMIZER_LOSS_SCALE_H_
#define APCC_PASSES_OPTIMIZER_LOSS_SCALE_H_

#include "ir/dialect/builder.h"
#include "proto/job.pb.h"

namespace apcc {

// Gives null unless the program has kScalesLossAttr.
Value CreateLossScale(Builder& b, ProgramOp program, const proto::Optimizer& optimizer, Value loss);
// The state that CreateLossScale made, or null.
Value FindLossScale(ProgramOp program);

// Divides by the scale, on whichever mesh the gradient is.
Value Unscale(Builder& b, Value gradient, Value scale);

// Halves the scale unless `is_finite`, and doubles it after enough steps that were. Nothing may
// read the scale afterwards.
void UpdateLossScale(Builder& b, const proto::Optimizer& settings, Value scale, Value is_finite);

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_LOSS_SCALE_H_
