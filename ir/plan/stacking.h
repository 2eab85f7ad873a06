// How a tensor that a plan holds as a stack of micro-batches lies in the joined one that the
// outside sees. See Tensor.Microbatches in proto/plan.proto.
#ifndef APCC_IR_PLAN_STACKING_H_
#define APCC_IR_PLAN_STACKING_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/layout/region.h"
#include "proto/plan.pb.h"

namespace apcc::plan {

// A tensor without micro-batches is its own joined form.
class Stacking {
 public:
  // `held` is the shape of the tensor's sharding, and must have passed Check.
  Stacking(const proto::Tensor& tensor, Shape held);
  static absl::Status Check(const proto::Tensor& tensor, const Shape& held);

  bool is_stacked() const { return count_ > 0; }
  const Shape& joined_shape() const { return joined_; }

  // Visits a region of the held tensor in row-major order, as stretches of the joined one. Those
  // that `repeat` only fill up a short micro-batch. Allocates nothing.
  using Visitor = absl::FunctionRef<void(int64_t first, int64_t count, bool repeats)>;
  void ForEachJoinedStretch(const Region& region, Visitor visit) const;
  // What the region holds of the joined tensor's first dimension. Runs may overlap.
  std::vector<Run> JoinedRows(const Region& region) const;

 private:
  Run RowsOf(int64_t microbatch) const;

  Shape held_;
  Shape joined_;
  int64_t count_ = 0;
  int dimension_ = 0;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_STACKING_H_
