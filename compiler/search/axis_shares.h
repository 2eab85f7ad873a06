// Reads a rank's shares and its collectives off the completed layouts of one axis.
#ifndef APCC_COMPILER_SEARCH_AXIS_SHARES_H_
#define APCC_COMPILER_SEARCH_AXIS_SHARES_H_

#include <vector>

#include "compiler/search/axis_layout.h"
#include "passes/completion/propagation.h"

namespace apcc::search {

// Fills in `ops` and `transfers`. `result` has its strategy already.
void ReadSharesAndTransfers(const Model& model, const std::vector<completion::NodeLayouts>& layouts,
                            AxisLayout& result);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_AXIS_SHARES_H_
