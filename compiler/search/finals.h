// Compiles the most promising candidates, two at a time, and lets the estimator judge them.
#ifndef APCC_COMPILER_SEARCH_FINALS_H_
#define APCC_COMPILER_SEARCH_FINALS_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/search/candidates.h"
#include "compiler/search/search.h"

namespace apcc::search {

struct Finalist {
  proto::Job job;
  Estimate estimate;
};

struct Finals {
  // Those that fit come first, by time. The others follow by memory.
  std::vector<Finalist> finalists;
  std::vector<std::string> refusals;
  // Those that time ran out for, the best forecast first. Not empty if `finalists` is.
  std::vector<proto::Job> unpriced;
};

struct FinalsOptions {
  std::function<bool()> should_stop;
  std::function<void(const SearchProgress&)> progress;
  bool stops_at_first_fit = false;
};

// Stops when no forecast promises a gain, or after an amount of work that depends on the model
// alone. Fails as the first candidate did, if the compiler refuses all.
absl::StatusOr<Finals> RunFinals(const proto::Program& program, const Problem& problem,
                                 Explorer& explorer, const FinalsOptions& options);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_FINALS_H_
