// How a Session runs its plan.
#ifndef APCC_RUNTIME_SESSION_OPTIONS_H_
#define APCC_RUNTIME_SESSION_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "runtime/cuda/options.h"
#include "runtime/custom_preparer.h"
#include "runtime/peers.h"

namespace apcc::checkpoint {
class Resumption;
}  // namespace apcc::checkpoint

namespace apcc::launch {
struct Job;
}  // namespace apcc::launch

namespace apcc::runtime {

enum class BackendKind : uint8_t { kCpu, kCuda };

// Each replaces the number that a training plan was compiled with.
struct Hyperparameters {
  // The rates of groups of parameters change in proportion.
  std::optional<double> lr;
  std::optional<int64_t> warmup_steps;
  std::optional<int64_t> total_steps;
  std::optional<double> final_lr_ratio;
};

// The one rank that this process runs, where the caller has started the processes itself.
struct OwnRank {
  int64_t rank = 0;
  int device = 0;
  // It must outlast the session.
  Peers* peers = nullptr;
};

struct SessionOptions {
  // The job of which this process is one rank, or null to run all ranks here. It must outlast the
  // session.
  const launch::Job* job = nullptr;
  // In place of a job, and only with CUDA. All ranks then get the tensors that they read.
  std::optional<OwnRank> own_rank;
  // With CUDA and no job, rank r takes GPU r.
  BackendKind backend = BackendKind::kCpu;
  // `timeout` and `poison_memory` below replace those in here.
  cuda::Options cuda;
  // For CPU ranks in a job: no send ends before its receive has started, as with NCCL.
  bool synchronous_sends = false;
  // Per rank. 0 shares the cores among the ranks, and gives each at least one thread.
  int threads = 0;
  // For tensors that start at random, and for the step's random numbers.
  uint64_t seed = 0;
  // A safetensors file or a Hugging Face folder whose parameters and buffers replace the plan's, or
  // empty.
  std::string weights_path;
  // More of the same. Each overrides those before it.
  std::vector<std::string> later_weights_paths;
  // Rules 'FROM=TO' that turn the names in those files into the model's.
  std::vector<std::string> weight_renamings;
  // The plan's folder, searched for a file of weights that is no longer where it was at compile
  // time. Empty for none.
  std::string plan_folder;
  // The checkpoint to go on from, in place of all weights, or null. Only Session::Create needs it.
  const checkpoint::Resumption* resumption = nullptr;
  Hyperparameters hyperparameters;
  // A step fails once no rank has finished an instruction for this long. A job has its own.
  absl::Duration timeout = absl::Minutes(10);
  // Adds what the caller knows to a step's failure, before the other ranks hear of it. Optional.
  std::function<absl::Status(const absl::Status&)> explain_failure;
  CustomPreparer prepare_custom;
  // Whether to prepare the plan's evaluation program too, for Session::Evaluate.
  bool evaluates = false;
  // As `explain_failure`, for that program.
  std::function<absl::Status(const absl::Status&)> explain_evaluation_failure;

  // For tests: streams sleep at random before instructions, which exposes a missing wait.
  std::optional<uint64_t> stream_delay_seed;
  // For tests: arenas start full of NaN, which exposes a read of memory that nothing wrote.
  bool poison_memory = false;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_SESSION_OPTIONS_H_
