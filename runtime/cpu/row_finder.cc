#include "runtime/cpu/row_finder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/index_error.h"

namespace apcc::cpu {

RowFinder::RowFinder(const plan::TableRows& rows, const plan::View& indices)
    : total_rows_(rows.total), type_(indices.type), count_(ElementCount(indices.shape)) {
  int64_t local = 0;
  for (const Run& run : rows.held) {
    held_.push_back({run.start, run.length, local});
    local += run.length;
  }
  std::ranges::sort(held_, {}, &HeldRun::start);
}

double RowFinder::held_share() const {
  int64_t rows = 0;
  for (const HeldRun& run : held_) rows += run.length;
  return rows == 0 ? 0 : static_cast<double>(rows) / static_cast<double>(total_rows_);
}

absl::Status RowFinder::Find(const std::byte* indices, int64_t* local_rows) const {
  const int64_t width = ByteWidth(type_);
  for (int64_t i = 0; i < count_; ++i) {
    const int64_t index = LoadInt(type_, indices + i * width);
    if (index < 0 || index >= total_rows_) {
      return runtime::IndexOutsideTable(type_, index, total_rows_);
    }
    local_rows[i] = LocalRow(index);
  }
  return absl::OkStatus();
}

int64_t RowFinder::LocalRow(int64_t index) const {
  const auto after = std::ranges::upper_bound(held_, index, {}, &HeldRun::start);
  if (after == held_.begin()) return kOnAnotherRank;
  const HeldRun& candidate = *(after - 1);
  const int64_t offset = index - candidate.start;
  return offset < candidate.length ? candidate.local_start + offset : kOnAnotherRank;
}

}  // namespace apcc::cpu
