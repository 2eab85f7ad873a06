// An executor that knows a plan only through the public API. Each rank is a thread with its own
// arena, and runs its instructions one at a time.
#ifndef APCC_EXAMPLES_EXECUTOR_EXECUTOR_H_
#define APCC_EXAMPLES_EXECUTOR_EXECUTOR_H_

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "apcc/plan.h"
#include "examples/executor/network.h"

namespace executor {

class Executor {
 public:
  explicit Executor(apcc::api::Plan plan) : plan_(std::move(plan)) {}

  // Once, before the first step.
  absl::Status StartUp();
  // Takes whole inputs of the plan's types and shapes, and gives the loss.
  absl::StatusOr<double> Step(const std::map<std::string, apcc::api::Tensor>& inputs);

 private:
  struct Rank {
    apcc::api::RankProgram program;
    std::vector<char> arena;
    std::map<int, apcc::api::Tensor> starting_shards;
  };

  absl::Status OnEveryRank(const std::function<absl::Status(Rank&)>& work);
  absl::Status Run(Rank& rank, const std::vector<apcc::api::Instruction>& instructions,
                   const apcc::api::Call& call);
  absl::Status WriteInputs(Rank& rank,
                           const std::map<std::string, apcc::api::Tensor>& inputs) const;

  apcc::api::Plan plan_;
  std::vector<Rank> ranks_;
  Network network_;
};

}  // namespace executor

#endif  // APCC_EXAMPLES_EXECUTOR_EXECUTOR_H_
