// Runs a plan: all of its ranks in this process, or one rank of a job. Tensors go in and come out
// whole.
//
//   ABSL_RETURN_IF_ERROR(plan::Verify(plan));
//   ABSL_ASSIGN_OR_RETURN(Session session, Session::Create(plan, {.seed = 1}));
//   ABSL_RETURN_IF_ERROR(session.Step({{"x", x.view()}, {"labels", labels.view()}}));
//   ABSL_ASSIGN_OR_RETURN(Tensor loss, session.ReadTensor("loss"));
#ifndef APCC_RUNTIME_SESSION_H_
#define APCC_RUNTIME_SESSION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "ir/plan/trace.h"
#include "runtime/session_options.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

// Fails with Unimplemented, and names the cause, if this machine cannot use the back end at all.
absl::Status CheckBackend(BackendKind backend);

// What every step must be given.
std::vector<TensorSpec> InputSpecs(const plan::Plan& plan);

// The inputs of a step, by its number. They need to last only until the next call.
using Batches = absl::FunctionRef<const TensorViews&(int64_t number)>;

// Not thread-safe. In a job, all ranks make the same calls in the same order, but for ReadShard.
// Each takes only its own part of the inputs, and only rank 0 gets tensors' bytes or writes files.
class Session {
 public:
  // Prepares every rank and runs the start-up section. The plan must have passed the verifier:
  // nothing here checks its views, its waits or its collectives. Fails with ResourceExhausted if
  // this machine lacks the memory or the threads.
  static absl::StatusOr<Session> Create(const plan::Plan& plan, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Per rank.
  int threads() const;
  // Parameters that start from values of apcc's choice.
  const std::vector<std::string>& notes() const;
  // Tensors that the weights file lacks or has in excess, and what slows the back end down.
  const std::vector<std::string>& warnings() const;

  // Runs one step, and allocates nothing. Entries that are not inputs of the plan are ignored.
  // Inputs that do not fit are refused before anything changes. Any later failure names its rank
  // and instruction, and leaves the state half updated, so every further call fails.
  absl::Status Step(const TensorViews& inputs);
  // The same, for batches(number). Unless it is the last, the next batch travels to the GPUs
  // meanwhile, and the next step must take that one.
  absl::Status Step(Batches batches, int64_t number, bool is_last);

  // Has the next step record when each of its instructions runs, for which it does allocate. On a
  // GPU, it goes without its graph. The first step is slower than the others, so trace a later one.
  void TraceNextStep();
  // Of the last step that was traced, in the order of the ranks: the first 64, and the first of
  // each stage. A collective's event includes its wait for peers. In a job only rank 0 gets them.
  absl::StatusOr<std::vector<plan::RankTrace>> ReadTraces() const;

  // Runs the plan's evaluation program on the present weights, if the options asked for it. As a
  // step, it allocates nothing. It changes no tensor of the plan, nor a batch that is on its way.
  absl::Status Evaluate(const TensorViews& inputs);
  // An output of that program, by its name. It is there until the next step.
  absl::StatusOr<Tensor> ReadEvaluated(std::string_view name) const;

  // Whether a step or an evaluation has failed while it ran. No other can run then.
  bool has_failed() const;
  // Lets tensors be read and written after such a failure. Only for a caller who knows that what
  // failed writes none that lasts from step to step.
  void Salvage();

  // Assembles any tensor of the plan but an input, by name or alias. Outputs exist after a step.
  // Where an output shares its name with another tensor, the name means the output.
  absl::StatusOr<Tensor> ReadTensor(std::string_view name) const;
  // The same, by its index in Plan.tensors.
  absl::StatusOr<Tensor> ReadTensorAt(int index) const;
  // Replaces a tensor that can be read, on every rank that holds a part of it.
  absl::Status WriteTensorAt(int index, const TensorView& values);
  // The part of a tensor that a rank of this process has, in its local shape.
  absl::StatusOr<Tensor> ReadShard(std::string_view name, int64_t rank) const;
  absl::StatusOr<Tensor> ReadShardAt(int index, int64_t rank) const;
  // Fails, naming a tensor and two ranks, unless all copies of every shard agree bit for bit.
  absl::Status CheckReplicas() const;

  // Write safetensors files, with one whole tensor in memory at a time. The weights are the
  // model's parameters and buffers, and a tied one appears under each of its names.
  absl::Status SaveWeights(const std::string& path) const;
  absl::Status SaveOutputs(const std::string& path) const;

 private:
  struct Data;
  explicit Session(std::unique_ptr<Data> data);

  std::unique_ptr<Data> data_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_SESSION_H_
