// From a model and a job to a plan, and what that plan will cost.
#ifndef APCC_COMPILER_H_
#define APCC_COMPILER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apcc/job.h"
#include "apcc/model.h"
#include "apcc/plan.h"
#include "apcc/status.h"

namespace apcc::api {

struct CompileOptions {
  // Asked now and then, from any thread. Once it says so, the call fails with Cancelled.
  std::function<bool()> should_stop;
};

// The plan computes what the model computes on one device, up to rounding. A job with --auto is
// searched, and fails with ResourceExhausted if nothing fits.
absl::StatusOr<Plan> Compile(const Model& model, const Job& job,
                             const CompileOptions& options = {});

// Of one step. Memory and traffic are those of the rank with the most.
struct Estimate {
  struct Traffic {
    std::string kind;
    std::vector<std::string> axes;
    int64_t count = 0;
    int64_t bytes_received = 0;
  };

  std::vector<Axis> mesh;
  double step_seconds = 0;
  double mfu = 0;
  double bubble_fraction = 0;
  int64_t peak_memory_bytes = 0;
  int64_t model_state_bytes = 0;
  bool fits = true;
  std::vector<Traffic> collectives;
  // All that `apcc estimate` prints, with and without --json.
  std::string json;
  std::string text;
};

// `cluster` is a preset, as in "h100:4x8", or a file. Default: the one that it was compiled for.
absl::StatusOr<Estimate> EstimatePlan(const Plan& plan, std::string_view cluster = "");

struct SearchResult {
  // A finalist that lost.
  struct Alternative {
    std::string layout;
    double step_seconds = 0;
    int64_t peak_memory_bytes = 0;
    std::string why_it_lost;
  };

  // If none fits, the smallest.
  Plan plan;
  bool fits = true;
  // As in "pp=4,dp=2,tp=8, 1f1b, 32 micro-batches, ZeRO 1".
  std::string layout;
  // The best first.
  std::vector<Alternative> alternatives;
  double lower_bound_seconds = 0;
  // If none fits: the fewest devices on which one was found that does.
  std::optional<int64_t> least_devices;
};

// Fills in what the job leaves open, for the least step time within the cluster's memory.
absl::StatusOr<SearchResult> Search(const Model& model, const Job& job,
                                    const CompileOptions& options = {});

}  // namespace apcc::api

#endif  // APCC_COMPILER_H_
