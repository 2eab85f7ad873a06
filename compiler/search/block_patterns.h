// Names some of a model's repeated blocks in a few patterns.
#ifndef APCC_COMPILER_SEARCH_BLOCK_PATTERNS_H_
#define APCC_COMPILER_SEARCH_BLOCK_PATTERNS_H_

#include <string>
#include <vector>

#include "compiler/search/model.h"

namespace apcc::search {

// The first `count` blocks of an order that spreads any number of them over the model, so that the
// stages of a pipeline get about as many. With `others`, the rest.
std::vector<std::string> BlockPatterns(const Model& model, int count, bool others = false);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_BLOCK_PATTERNS_H_
