// The size of the work that a custom instruction does on its rank.
#ifndef APCC_IR_PLAN_CUSTOM_H_
#define APCC_IR_PLAN_CUSTOM_H_

#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "ir/layout/letters.h"
#include "ir/plan/rank_program.h"

namespace apcc::plan {

// The points of the space that its letters span. Fails unless its views suit its equation.
inline absl::StatusOr<double> CustomPoints(const Instruction& instruction) {
  std::vector<Shape> shapes;
  for (const auto* views : {&instruction.inputs, &instruction.outputs}) {
    for (const View& view : *views) shapes.push_back(view.shape);
  }
  ABSL_ASSIGN_OR_RETURN(const LetterSizes sizes,
                        BindLetters(std::get<Custom>(instruction.operation).equation, shapes));
  return PointsOf(sizes);
}

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_CUSTOM_H_
