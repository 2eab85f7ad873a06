#include "ir/plan/stacking.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "ir/plan/plan_tables.h"
#include "support/errors.h"
#include "support/rounding.h"

namespace apcc::plan {

Stacking::Stacking(const proto::Tensor& tensor, Shape held)
    : held_(std::move(held)), joined_(held_) {
  if (!tensor.has_microbatches()) return;
  count_ = held_.front();
  dimension_ = tensor.microbatches().dimension();
  joined_.erase(joined_.begin());
  joined_[dimension_] = tensor.microbatches().size();
}

absl::Status Stacking::Check(const proto::Tensor& tensor, const Shape& held) {
  if (!tensor.has_microbatches()) return absl::OkStatus();
  if (tensor.role() != proto::Tensor::INPUT && tensor.role() != proto::Tensor::OUTPUT) {
    return Invalid("only an input or an output can have micro-batches");
  }
  const int dimension = tensor.microbatches().dimension();
  const int64_t rows = tensor.microbatches().size();
  ABSL_RETURN_IF_ERROR(CheckIndex(dimension, std::ssize(held) - 1, "dimension"));
  if (rows < 1 || held.front() < 1 || held[dimension + 1] != DivideUp(rows, held.front())) {
    return Invalid(held.front(), " micro-batches of ", held[dimension + 1], " rows do not make ",
                   rows);
  }
  return absl::OkStatus();
}

Run Stacking::RowsOf(int64_t microbatch) const {
  const int64_t least = joined_[dimension_] / count_;
  const int64_t longer = joined_[dimension_] % count_;
  return {microbatch * least + std::min(microbatch, longer), least + (microbatch < longer ? 1 : 0)};
}

void Stacking::ForEachJoinedStretch(const Region& region, Visitor visit) const {
  if (!is_stacked()) {
    return ForEachStretch(region, held_,
                          [&](int64_t first, int64_t count) { visit(first, count, false); });
  }
  int64_t outer = 1;
  int64_t inner = 1;
  for (int d = 0; d < dimension_; ++d) outer *= joined_[d];
  for (size_t d = dimension_ + 1; d < joined_.size(); ++d) inner *= joined_[d];
  // A micro-batch's rows, for one place in the dimensions before them.
  const int64_t block = held_[dimension_ + 1] * inner;
  ForEachStretch(region, held_, [&](int64_t first, int64_t count) {
    for (const int64_t end = first + count; first < end;) {
      const Run rows = RowsOf(first / block / outer);
      const int64_t within = first % block;
      const int64_t place =
          (first / block % outer * joined_[dimension_] + rows.start) * inner + within;
      // A micro-batch is at most one row short.
      const bool repeats = within >= rows.length * inner;
      const int64_t length =
          std::min(end - first, (repeats ? block : rows.length * inner) - within);
      visit(repeats ? place - inner : place, length, repeats);
      first += length;
    }
  });
}

std::vector<Run> Stacking::JoinedRows(const Region& region) const {
  if (!is_stacked()) return region[0];
  if (dimension_ > 0) return region[1];
  std::vector<Run> joined;
  for (const Run& microbatches : region[0]) {
    for (int64_t i = 0; i < microbatches.length; ++i) {
      const Run rows = RowsOf(microbatches.start + i);
      for (const Run& run : region[1]) {
        const int64_t first = std::min(run.start, rows.length - 1);
        const int64_t end = std::min(run.start + run.length, rows.length);
        joined.push_back({rows.start + first, end - first});
      }
    }
  }
  return joined;
}

}  // namespace apcc::plan
