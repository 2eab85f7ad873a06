// Settings by the names that the `apcc` program gives them.
//
//   Flags flags = {{"--mesh", "dp=2,tp=2"}, {"--zero", "3"}, {"--no-overlap", ""}};
#ifndef APCC_FLAGS_H_
#define APCC_FLAGS_H_

#include <string>
#include <utility>
#include <vector>

namespace apcc::api {

// Long names and values. A switch has the value "", and a repeatable flag may appear again.
using Flags = std::vector<std::pair<std::string, std::string>>;

}  // namespace apcc::api

#endif  // APCC_FLAGS_H_
