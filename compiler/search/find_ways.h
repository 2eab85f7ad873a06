// Finds each op's ways from its factor rule, and follows their pieces through the graph.
#ifndef APCC_COMPILER_SEARCH_FIND_WAYS_H_
#define APCC_COMPILER_SEARCH_FIND_WAYS_H_

#include "compiler/search/ways.h"

namespace apcc::search {

Ways FindWays(const Model& model);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_FIND_WAYS_H_
