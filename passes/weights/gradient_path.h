// The way of a gradient from a parameter's working copy back to the parameter.
#ifndef APCC_PASSES_WEIGHTS_GRADIENT_PATH_H_
#define APCC_PASSES_WEIGHTS_GRADIENT_PATH_H_

#include "ir/dialect/builder.h"

namespace apcc {

// Gives the gradient in the parameter's own type and layout.
Value BuildGradientPath(Builder& b, WorkingCopyOp copy, Value gradient);

}  // namespace apcc

#endif  // APCC_PASSES_WEIGHTS_GRADIENT_PATH_H_
