// Cuts a section's instructions into one span for each row of a trace.
//
// A plan keeps the model's order, but not for every instruction: a mask is made where it is first
// needed, and a gather starts early. The most instructions that are in order set the cuts.
//
//   CutIntoRows({0, kNoRow, 2, 0, 2}, 4)  // {0, 1, 1, 5, 5}: rows 1 and 3 are empty.
#ifndef APCC_COMPILER_PROFILE_ROW_SPANS_H_
#define APCC_COMPILER_PROFILE_ROW_SPANS_H_

#include <vector>

#include "absl/types/span.h"

namespace apcc::profile {

inline constexpr int kNoRow = -1;

// `owners` has the row that each instruction comes from. Row r gets those from cuts[r] up to
// cuts[r + 1]. One that is out of order, or has no row, goes with the next that is in order, or
// else with the last. There is at least one row.
std::vector<int> CutIntoRows(absl::Span<const int> owners, int rows);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_ROW_SPANS_H_
