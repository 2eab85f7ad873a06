// How many devices a problem needs, where nothing fits the ones it has.
#ifndef APCC_COMPILER_SEARCH_LEAST_DEVICES_H_
#define APCC_COMPILER_SEARCH_LEAST_DEVICES_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "compiler/search/problem.h"
#include "proto/program.pb.h"

namespace apcc::search {

// On more nodes of the same kind, and with the sizes of the job's axes left open. Forecasts bracket
// the number, and a compiled plan confirms it. None if more devices stop helping.
std::optional<int64_t> FindLeastDevices(const proto::Program& program, const Problem& problem,
                                        const std::function<bool()>& should_stop);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_LEAST_DEVICES_H_
