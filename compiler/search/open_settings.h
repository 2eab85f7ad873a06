// The settings that a job leaves to the search.
#ifndef APCC_COMPILER_SEARCH_OPEN_SETTINGS_H_
#define APCC_COMPILER_SEARCH_OPEN_SETTINGS_H_

#include <cstdint>
#include <vector>

#include "compiler/search/forecast.h"

namespace apcc::search {

// Every schedule and ZeRO stage for so many ranks along the pipeline, with one micro-batch.
std::vector<Settings> OpenSettings(const Problem& problem, int64_t workers,
                                   const Forecaster& forecaster);

// Spread over the range, and mostly such that no micro-batch is short.
std::vector<int> MicrobatchCounts(const Problem& problem, int64_t batch_ways);

// False for a schedule so long that compiling it would take the search's time.
bool IsWorthCompiling(const Problem& problem, int64_t workers, const Settings& settings);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_OPEN_SETTINGS_H_
