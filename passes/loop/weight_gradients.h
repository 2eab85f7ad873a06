// Separates the weights' gradients, which no other stage waits for, from the backward pass.
#ifndef APCC_PASSES_LOOP_WEIGHT_GRADIENTS_H_
#define APCC_PASSES_LOOP_WEIGHT_GRADIENTS_H_

#include "ir/dialect/ops.h"

namespace apcc::loop {

// Moves the products that lead to no other product and to no other stage, and all that follows
// from them, into a section of their own. Sums for biases and scales stay, as they are cheap and
// would keep more alive, and so does all of a stage that sends nothing. `end` is the op after the
// backward section.
void SeparateWeightGradients(SectionOp backward, Operation* end);

}  // namespace apcc::loop

#endif  // APCC_PASSES_LOOP_WEIGHT_GRADIENTS_H_
