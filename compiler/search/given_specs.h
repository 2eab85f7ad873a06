// What the user's annotations say of one mesh axis.
#ifndef APCC_COMPILER_SEARCH_GIVEN_SPECS_H_
#define APCC_COMPILER_SEARCH_GIVEN_SPECS_H_

#include <string_view>

#include "compiler/search/model.h"

namespace apcc::search {

// The graph on `line`, a mesh of one axis, which stands for the user's axis `name`. Where no spec
// names that axis, it may split only what the specs leave open.
completion::Graph GraphAlong(const Model& model, const Mesh& line, std::string_view name);

// The outermost split of a layout on such a mesh.
Place PlaceOf(const DimLayout& layout, int dim);
Place PlaceOf(const Sharding& layout);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_GIVEN_SPECS_H_
