// What `--auto` tells of its search.
#ifndef APCC_COMMANDS_SEARCH_OUTPUT_H_
#define APCC_COMMANDS_SEARCH_OUTPUT_H_

#include <string>

#include "absl/status/status.h"
#include "compiler/search/search.h"

namespace apcc::cli {

std::string SearchProgressText(const SearchProgress& progress);
// The choice, its distance to the lower bound, and the alternatives. Ends in a newline.
std::string SearchText(const SearchResult& result);
// ResourceExhausted, with the smallest memory found and the devices that would do.
absl::Status NothingFits(const proto::Job& given, const SearchResult& result);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_SEARCH_OUTPUT_H_
