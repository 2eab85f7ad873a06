// How evenly a model can be cut into stages.
#ifndef APCC_COMPILER_SEARCH_BALANCE_H_
#define APCC_COMPILER_SEARCH_BALANCE_H_

#include <cstdint>
#include <vector>

#include "compiler/search/model.h"

namespace apcc::search {

struct Balance {
  // The largest stage's, over the mean.
  double time = 1;
  double parameters = 1;
  // What the whole batch takes across the widest cut.
  double crossing_bytes = 0;
};

// Narrow cuts are few, so there is one answer for each of several widths. None if there are fewer
// stretches than `stages`. Streaming a byte takes as long as `flops_per_byte`.
std::vector<Balance> FindBalances(std::vector<Stretch> stretches, int64_t stages,
                                  double flops_per_byte);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_BALANCE_H_
