// The best way for every op along one mesh axis, as one integer program over both passes.
#ifndef APCC_COMPILER_SEARCH_AXIS_PROGRAM_H_
#define APCC_COMPILER_SEARCH_AXIS_PROGRAM_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/search/ways.h"

namespace apcc::search {

// The circumstances of the axis. Different ones give different answers, and the search tries them
// all on whole meshes.
struct Regime {
  enum class Family : uint8_t {
    kAny,
    // Parameters stay whole, and ops split only the batch, or only the inputs' other dimensions.
    kBatch,
    kData,
    // Ops split neither.
    kFeatures,
  };

  Family family = Family::kAny;
  // Whether inner values may be annotated too.
  bool may_steer = false;
  int64_t ranks = 2;
  // What other axes leave a rank of each activation.
  double activation_share = 1;
  double flops_per_second = 1;
  double memory_bytes_per_second = 1;
  double link_bytes_per_second = 1;
  double link_seconds = 0;
  // The price of memory, and a trained parameter's state for each byte of its own.
  double seconds_per_byte = 0;
  double state_factor = 1;
};

// An index into each node's ways. `along` is the model's graph with the user's specs for the axis.
absl::StatusOr<std::vector<int>> SolveAxis(const Model& model, const completion::Graph& along,
                                           const Ways& ways, const Regime& regime);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_AXIS_PROGRAM_H_
