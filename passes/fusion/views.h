// How each value of a partitioned program lies in its root's memory.
#ifndef APCC_PASSES_FUSION_VIEWS_H_
#define APCC_PASSES_FUSION_VIEWS_H_

#include <array>
#include <optional>
#include <vector>

#include "ir/dialect/ops.h"
#include "passes/fusion/matmul_views.h"
#include "passes/fusion/strided_view.h"

namespace apcc {

// A value without a sharding is whole.
LocalSize LocalCount(Value value);
// The local size of each dimension.
Loops LocalDims(Value value);

// The result of a view op whose operand is `source`.
std::optional<StridedView> ViewThrough(Operation* op, const StridedView& source);
// None if some view op on the way from the root has no strides that express it.
std::optional<StridedView> FindView(Value value);
// Views must have been resolved.
StridedView ViewOf(Value value);
// None if a dimension needs more than one.
std::optional<Loops> StridesPerDim(Value value);
// Whether the value is all of its root's memory, in order.
bool IsWholeBuffer(Value value);

// A view of the shape of the reduction's input, which maps each point to its result.
StridedView ReductionTarget(ReduceOp op);
// For each operand, the part of the concat's result that takes it.
std::vector<StridedView> ConcatTargets(ConcatOp op);
std::optional<std::array<MatmulView, 3>> FindMatmulViews(EinsumOp op);

}  // namespace apcc

#endif  // APCC_PASSES_FUSION_VIEWS_H_
