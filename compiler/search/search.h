// `--auto`: fills in what a job leaves open, for the least step time within the memory limit.
//
//   job.set_cluster("h100:8x8");
//   ABSL_ASSIGN_OR_RETURN(SearchResult found, Search(model.program, job));
//   if (found.estimate.fits) Use(found.plan);
#ifndef APCC_COMPILER_SEARCH_SEARCH_H_
#define APCC_COMPILER_SEARCH_SEARCH_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "compiler/estimate/estimate.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

struct SearchProgress {
  int64_t ranked = 0;
  int64_t compiled = 0;
  // Of the fastest plan so far that fits.
  std::optional<double> step_seconds;
};

struct SearchOptions {
  // Called on the caller's thread.
  std::function<void(const SearchProgress&)> progress;
  // If nothing fits, also searches larger clusters of the same kind.
  bool find_least_devices = true;
  // For the plan that wins. Its `should_stop` ends the search too, and any thread may ask it.
  CompileOptions compile;
};

// A finalist that lost.
struct Alternative {
  // As in "pp=4,dp=2,tp=8, 1f1b, 32 micro-batches, ZeRO 1".
  std::string layout;
  double step_seconds = 0;
  int64_t peak_memory_bytes = 0;
  bool fits = true;
  std::string why_it_lost;
};

struct SearchResult {
  // Holds the job that was found, which compiles to the same plan. If none fits, this is the
  // smallest, and `estimate.fits` is false.
  plan::Plan plan;
  Estimate estimate;
  std::string layout;
  // The best first.
  std::vector<Alternative> alternatives;
  // The step's matmuls alone, shared equally, at the devices' best rate.
  double lower_bound_seconds = 0;
  // How many candidates the quick model ranked, and how many of them were compiled.
  int64_t ranked = 0;
  int64_t compiled = 0;
  bool ran_out_of_time = false;
  // If nothing fits: the fewest devices on which a plan was found that does, on any mesh.
  std::optional<int64_t> least_devices;
  // Candidates that the compiler refused, and why.
  std::vector<std::string> refusals;
};

// All that the job states is kept. Without a mesh, every device of the cluster is used. Unless the
// job bounds the time, the same input gives the same plan. Fails as Compile does.
absl::StatusOr<SearchResult> Search(const proto::Program& program, const proto::Job& job,
                                    const SearchOptions& options = {});

}  // namespace apcc

#endif  // APCC_COMPILER_SEARCH_SEARCH_H_
