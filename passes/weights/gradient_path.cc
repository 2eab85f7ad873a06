#include "passes/weights/gradient_path.h"

namespace apcc {

Value BuildGradientPath(Builder& b, WorkingCopyOp copy, Value gradient) {
  const TensorType stored = TypeOf(copy.getParameter());
  return b.Reshard(b.Convert(gradient, ElementTypeOf(stored)), stored);
}

}  // namespace apcc
