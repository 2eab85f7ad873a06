// What each module of a model costs under a plan.
//
//   ABSL_ASSIGN_OR_RETURN(const Profile profile, ProfileModel(program, job, plan, {}));
//   std::cout << ProfileText(profile, {});
#ifndef APCC_COMPILER_PROFILE_PROFILE_H_
#define APCC_COMPILER_PROFILE_PROFILE_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/profile/memory_trace.h"
#include "compiler/profile/module_tree.h"
#include "compiler/profile/plan_modules.h"
#include "compiler/profile/value_layouts.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc::profile {

// Medians over the steps.
struct Measurement {
  int64_t steps = 0;
  double step_seconds = 0;
  std::vector<RankSeconds> ranks;
};

struct ProfileOptions {
  // Patterns for the paths or the classes of modules. Each must match one.
  std::vector<std::string> ignored;
  // The deepest modules to show. In a memory trace, they are the leaves.
  int depth = std::numeric_limits<int>::max();
  // How many of each module's children to show, and how many producers of activations.
  std::optional<int> top;
  bool memory_trace = false;
  // Whose memory to trace. Default: the first rank of each stage, which has the largest shards.
  std::optional<int64_t> rank;
  // If set, it is called once the other options have passed.
  std::function<absl::StatusOr<Measurement>()> measure;
};

struct Profile {
  bool trains = false;
  int microbatches = 1;
  int stages = 1;
  ParallelSizes sizes;
  ModuleTree tree;
  std::string device;
  double step_seconds = 0;
  std::optional<Measurement> measurement;
  std::vector<MemoryTrace> memory_traces;
};

// `plan` is what `program` and `job` compiled to. It is priced for its own cluster.
absl::StatusOr<Profile> ProfileModel(const proto::Program& program, const proto::Job& job,
                                     const plan::Plan& plan, const ProfileOptions& options);

// Measured if that was asked for, and else estimated. This is what `top` goes by.
double SecondsOf(const Profile& profile, const Costs& costs);
// Of the forward and the backward pass, on one rank. None without FLOPs, or without a kernel.
std::optional<double> MeasuredFlopsPerSecond(const Costs& costs);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_PROFILE_H_
