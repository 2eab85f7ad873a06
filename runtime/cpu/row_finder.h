// Turns indices into a whole table into rows of the part that a rank holds.
#ifndef APCC_RUNTIME_CPU_ROW_FINDER_H_
#define APCC_RUNTIME_CPU_ROW_FINDER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"

namespace apcc::cpu {

inline constexpr int64_t kOnAnotherRank = -1;

class RowFinder {
 public:
  RowFinder(const plan::TableRows& rows, const plan::View& indices);

  // Of indices.
  int64_t count() const { return count_; }
  // Of the whole table's rows.
  double held_share() const;
  // Writes a row, or kOnAnotherRank, for each index. Fails on one outside the whole table.
  absl::Status Find(const std::byte* indices, int64_t* local_rows) const;

 private:
  struct HeldRun {
    int64_t start = 0;
    int64_t length = 0;
    int64_t local_start = 0;
  };

  int64_t LocalRow(int64_t index) const;

  std::vector<HeldRun> held_;
  int64_t total_rows_;
  ElementType type_;
  int64_t count_;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_ROW_FINDER_H_
