// Finds repeated layers in a flat graph, so that they are solved and priced once.
#ifndef APCC_COMPILER_SEARCH_FOLD_H_
#define APCC_COMPILER_SEARCH_FOLD_H_

#include "compiler/search/model.h"

namespace apcc::search {

// Of each run of three or more equal stretches of nodes, keeps the first two. The second counts for
// all that follow it, and holds their names. Sets every op's twin.
void FoldRepeats(Model& model);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_FOLD_H_
