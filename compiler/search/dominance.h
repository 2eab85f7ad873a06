// Thins out the layouts of an axis before they are combined into meshes.
#ifndef APCC_COMPILER_SEARCH_DOMINANCE_H_
#define APCC_COMPILER_SEARCH_DOMINANCE_H_

#include <vector>

#include "compiler/search/axis_layout.h"

namespace apcc::search {

// Drops each layout that leaves a rank no less to do, to hold or to send than another does. Of two
// that are about equal, the earlier stays.
void DropDominated(const Model& model, std::vector<const AxisLayout*>& layouts);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_DOMINANCE_H_
