// Why the other finalists lost.
#ifndef APCC_COMPILER_SEARCH_REASONS_H_
#define APCC_COMPILER_SEARCH_REASONS_H_

#include <vector>

#include "compiler/search/finals.h"

namespace apcc::search {

// The best few that differ from each other, and from the winner, which is the first.
std::vector<Alternative> ExplainAlternatives(const std::vector<Finalist>& finalists);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_REASONS_H_
