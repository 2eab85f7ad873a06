// Lists of mesh axes, compared as sets.
#ifndef APCC_IR_LAYOUT_AXIS_SETS_H_
#define APCC_IR_LAYOUT_AXIS_SETS_H_

#include "absl/algorithm/container.h"
#include "ir/layout/mesh.h"

namespace apcc {

// Keeps the order of `axes`. A part of an axis differs from the whole.
inline Axes AxesNotIn(const Axes& axes, const Axes& others) {
  Axes missing;
  for (const AxisRef& ref : axes) {
    if (!absl::c_linear_search(others, ref)) missing.push_back(ref);
  }
  return missing;
}

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_AXIS_SETS_H_
