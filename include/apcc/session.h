// Runs a plan on the caller's tensors. With plan.h, this is all that libapcc_runtime holds.
//
//   absl::StatusOr<Session> session = Session::Create(plan);
//   absl::StatusOr<StepResult> step = session->Step({{"x", x}, {"labels", labels}});
//   absl::StatusOr<Tensor> weight = session->Read("fc.weight");
#ifndef APCC_SESSION_H_
#define APCC_SESSION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "apcc/inputs.h"
#include "apcc/plan.h"
#include "apcc/status.h"
#include "apcc/tensor.h"

namespace apcc::api {

// The rank's shards, dense and on its device. They may be empty.
struct KernelCall {
  absl::Span<const DLTensor> inputs;
  // The kernel must write all of it.
  DLTensor output;
  // The cudaStream_t to enqueue on, or null on the CPU.
  void* stream = nullptr;
  int64_t rank = 0;
};

// Ranks call it from their own threads, at the same time. Equal shards must give equal bits. With
// CUDA graphs it is called only for the first two steps, and what it enqueues is replayed.
using Kernel = std::function<absl::Status(const KernelCall&)>;

struct CudaOptions {
  // A cudaStream_t. The caller's tensors on a GPU are read and written after its earlier work, and
  // every call has finished on it when it returns.
  void* stream = nullptr;
  // An ncclComm_t with a rank for each of the plan's. The session then runs only that
  // communicator's rank. All ranks make the same calls in the same order, ReadShard aside, and all
  // get the results. apcc makes the groups' communicators through it. The process must have had
  // NCCL_LAUNCH_ORDER_IMPLICIT=1 in its environment when it first used NCCL.
  void* communicator = nullptr;
  // The GPU of the communicator, or of a plan with one rank. Otherwise rank r takes GPU r.
  int device = 0;
  // Later steps replay a CUDA graph.
  bool graphs = true;
};

struct SessionOptions {
  Start start;
  // A checkpoint to go on from, saved on any mesh, in place of `start`.
  std::string resume;
  // Without this, all ranks run on the CPU, in this process.
  std::optional<CudaOptions> cuda;
  // Per rank. 0 shares the cores among the ranks.
  int threads = 0;
  // A step fails once no rank has made progress for this long.
  double timeout_seconds = 600;
  // Whether a training plan's Evaluate is prepared too.
  bool evaluates = false;
  // For the plan's custom ops, by name.
  std::map<std::string, Kernel> kernels;
};

// A plan may lack any of them.
struct StepResult {
  std::optional<double> loss;
  // Over all parameters, before clipping.
  std::optional<double> grad_norm;
  std::optional<double> lr;
  // Under f16: an overflow has left parameters and optimizer state as they were.
  bool skipped = false;
};

// Calls from several threads take turns. A name is that of any tensor of the plan but an input.
class Session {
 public:
  // Loads the weights. Fails with ResourceExhausted if this machine lacks the memory.
  static absl::StatusOr<Session> Create(const Plan& plan, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Parameters that start from values of apcc's choice, and weights that a file lacks.
  const std::vector<std::string>& notes() const;
  // Of training, counting those before a checkpoint.
  int64_t steps() const;
  // The checkpoint's, if it goes on from one.
  uint64_t seed() const;

  // Inputs that do not fit are refused before anything changes. Any later failure, such as an index
  // outside its table, leaves the state half updated, so every further call fails. A plan that only
  // infers, and updates no buffer, goes on as after a failed Evaluate.
  absl::StatusOr<StepResult> Step(const Inputs& inputs);
  // The forward pass alone, with dropout off. Gives its outputs, and changes nothing. After a
  // failure the next Step or Evaluate starts the ranks again, which for a moment takes twice the
  // memory. With the caller's communicator of several ranks, every further call fails instead.
  absl::StatusOr<std::map<std::string, Tensor>> Evaluate(const Inputs& inputs);

  // Outputs exist after a step.
  absl::StatusOr<Tensor> Read(std::string_view name) const;
  // `destination` must be dense, and have the tensor's type and shape.
  absl::Status ReadInto(std::string_view name, const DLTensor& destination) const;
  // The part that a rank of this process has, in its local shape.
  absl::StatusOr<Tensor> ReadShard(std::string_view name, int64_t rank) const;
  // Replaces a parameter or a buffer. f32, f16 and bf16 are converted to each other.
  absl::Status Write(std::string_view name, const DLTensor& values);
  // Those of groups of parameters change in proportion, and a schedule still applies. A checkpoint
  // keeps it, for plans that were compiled with the same rate as this one.
  absl::Status SetLearningRate(double lr);

  // Copies all training state from a session of the same model and optimizer, with the same seed,
  // whatever its mesh and its inputs' shapes.
  absl::Status CopyStateFrom(const Session& other);
  // One safetensors file, and a folder for SessionOptions::resume or `apcc run --resume`. Both are
  // atomic, and need all ranks in this process.
  absl::Status SaveWeights(const std::string& path) const;
  absl::Status SaveCheckpoint(const std::string& folder) const;

 private:
  struct Data;
  explicit Session(std::unique_ptr<Data> data);

  std::unique_ptr<Data> data_;
};

}  // namespace apcc::api

#endif  // APCC_SESSION_H_
