#include "runtime/session.h"

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/collector.h"
#include "runtime/cuda/ranks.h"
#include "runtime/executor.h"
#include "runtime/plan_tensors.h"
#include "runtime/safetensors.h"
#include "runtime/session_ranks.h"
#include "runtime/sharded_tensor.h"
#include "runtime/step_traces.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

std::vector<ShardedTensor> PlaceTensors(const plan::Plan& plan, absl::Span<const Rank> ranks) {
  std::vector<ShardedTensor> tensors;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    tensors.emplace_back(plan, tensor);
  }
  for (const Rank& rank : ranks) {
    const proto::Stage& stage = plan.message().stages(plan.StageOf(rank.program.rank));
    for (const proto::Buffer& buffer : stage.buffers()) {
      if (!buffer.has_tensor()) continue;
      tensors[buffer.tensor()].Place(rank.program.rank, *rank.backend,
                                     rank.backend->arena() + buffer.offset());
    }
  }
  return tensors;
}

absl::Status CheckFits(std::string_view what, const TensorSpec& spec, const TensorView& given) {
  if (given.type != spec.type || given.shape != spec.shape) {
    return Invalid(what, " ", Quoted(spec.name), " is ", TypeName(given.type, given.shape),
                   ", but the plan takes ", TypeName(spec.type, spec.shape));
  }
  if (std::ssize(given.bytes) != spec.bytes()) {
    return Invalid(what, " ", Quoted(spec.name), " has ", given.bytes.size(), " bytes, but ",
                   TypeName(spec.type, spec.shape), " takes ", spec.bytes());
  }
  return absl::OkStatus();
}

absl::Status CheckInput(const TensorSpec& spec, const TensorViews& inputs) {
  const auto found = inputs.find(spec.name);
  if (found != inputs.end()) return CheckFits("the input", spec, found->second);
  return Invalid("the step needs the input ", Quoted(spec.name), ", ",
                 TypeName(spec.type, spec.shape));
}

// `inputs` are indices in `tensors`.
absl::Status CheckBatch(absl::Span<const ShardedTensor> tensors, absl::Span<const int> inputs,
                        const TensorViews& batch) {
  for (int index : inputs) ABSL_RETURN_IF_ERROR(CheckInput(tensors[index].spec(), batch));
  return absl::OkStatus();
}

absl::Status WriteBatch(absl::Span<const ShardedTensor> tensors, absl::Span<const int> inputs,
                        const TensorViews& batch) {
  ABSL_RETURN_IF_ERROR(CheckBatch(tensors, inputs, batch));
  for (int index : inputs) {
    ABSL_RETURN_IF_ERROR(tensors[index].Write(batch.at(tensors[index].spec().name).bytes));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBackend(BackendKind backend) {
  return backend == BackendKind::kCuda ? cuda::CountDevices().status() : absl::OkStatus();
}

std::vector<TensorSpec> InputSpecs(const plan::Plan& plan) {
  std::vector<TensorSpec> specs;
  std::set<std::string_view> names;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (IsInput(tensor) && names.insert(tensor.name()).second)
      specs.push_back(SpecOf(plan, tensor));
  }
  return specs;
}

struct Session::Data {
  plan::Plan plan;
  const launch::Job* job = nullptr;
  std::optional<OwnRank> own_rank;
  StartedRanks ranks;
  // By index in Plan.tensors.
  std::vector<ShardedTensor> tensors;
  std::vector<int> inputs;
  std::map<std::string, int, std::less<>> index_by_name;
  bool has_stepped = false;
  bool traces_next_step = false;
  bool can_write_ahead = true;
  // The number of the batch that the next launch will deliver.
  std::optional<int64_t> batch_ahead;
  // By index in the evaluation program's tensors.
  std::vector<ShardedTensor> evaluation_tensors;
  std::vector<int> evaluation_inputs;
  // Whether no step has run since an evaluation, whose memory it reuses.
  bool has_evaluated = false;
  bool is_salvaged = false;

  Executor& executor() const { return *ranks.executor; }
  Collector collector() const { return {tensors, job}; }
  const proto::Tensor& Message(int index) const { return plan.message().tensors(index); }

  absl::StatusOr<Tensor> Collect(absl::Span<const ShardedTensor> among, int index) const {
    if (!own_rank) return Collector(among, job).Collect(index);
    Tensor own;
    if (among[index].IsOwnedBy(own_rank->rank)) {
      ABSL_ASSIGN_OR_RETURN(own, among[index].ReadShard(own_rank->rank));
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<std::string> shards, own_rank->peers->AllGather(own.bytes));
    return among[index].Assemble([&](int64_t rank) { return std::move(shards[rank]); });
  }

  void IndexTensors() {
    for (int i = 0; i < std::ssize(tensors); ++i) {
      if (IsInput(Message(i))) inputs.push_back(i);
      for (const std::string& name : NamesOf(Message(i))) {
        int& index = index_by_name.try_emplace(name, i).first->second;
        if (IsOutput(Message(i)) || IsInput(Message(index))) index = i;
      }
    }
  }

  void PlaceEvaluation(const plan::Plan& evaluation) {
    evaluation_tensors = PlaceTensors(evaluation, executor().ranks());
    for (int i = 0; i < std::ssize(evaluation_tensors); ++i) {
      if (IsInput(evaluation.message().tensors(i))) evaluation_inputs.push_back(i);
    }
  }

  absl::Status ReserveAhead() {
    // A batch on its way would land in the buffers that evaluation borrows for its own.
    can_write_ahead = !ranks.evaluation;
    if (!can_write_ahead) return absl::OkStatus();
    for (const Rank& rank : executor().ranks()) {
      int64_t bytes = 0;
      for (int index : inputs) bytes += tensors[index].BytesOn(rank.program.rank);
      if (bytes == 0) continue;
      ABSL_ASSIGN_OR_RETURN(const bool has_room, rank.backend->ReserveAhead(bytes));
      can_write_ahead = can_write_ahead && has_room;
    }
    return absl::OkStatus();
  }

  absl::Status WriteInputs(const TensorViews& batch) const {
    if (batch_ahead) {
      return absl::FailedPreconditionError(absl::StrCat(
          "batch ", *batch_ahead, " is on its way already, so this step must take that one"));
    }
    return WriteBatch(tensors, inputs, batch);
  }

  absl::Status BeginStep() {
    has_stepped = true;
    has_evaluated = false;
    if (!std::exchange(traces_next_step, false)) return absl::OkStatus();
    executor().TimeNextStep();
    // Hosts share no clock, so the ranks start together.
    return job != nullptr ? job->peers.AllGather("").status() : absl::OkStatus();
  }

  absl::Status WriteInputsAhead(const TensorViews& batch, int64_t number) {
    // One that does not fit is refused at its own step.
    if (!CheckBatch(tensors, inputs, batch).ok()) return absl::OkStatus();
    for (int index : inputs) {
      ABSL_RETURN_IF_ERROR(tensors[index].WriteAhead(batch.at(tensors[index].spec().name).bytes));
    }
    batch_ahead = number;
    return absl::OkStatus();
  }

  absl::StatusOr<int> Find(std::string_view name) const {
    if (const auto it = index_by_name.find(name); it != index_by_name.end()) return it->second;
    std::vector<std::string> names;
    names.reserve(index_by_name.size());
    for (const auto& [known, index] : index_by_name) names.push_back(known);
    return absl::NotFoundError(
        absl::StrCat("the plan has no tensor ", Quoted(name), DidYouMean(name, names)));
  }

  absl::Status CheckReadable(int index) const {
    if (!is_salvaged) ABSL_RETURN_IF_ERROR(executor().CheckUsable());
    if (index < 0 || index >= std::ssize(tensors)) {
      return Invalid("the plan has no tensor number ", index);
    }
    const proto::Tensor& tensor = Message(index);
    if (IsInput(tensor)) {
      return Invalid(Quoted(tensor.name()), " is an input, whose memory a step reuses");
    }
    if (IsOutput(tensor) && !has_stepped) {
      return absl::FailedPreconditionError(
          absl::StrCat("the output ", Quoted(tensor.name()), " exists only after a step"));
    }
    return absl::OkStatus();
  }

  absl::Status Save(const std::string& path, bool (*is_wanted)(const proto::Tensor&)) const {
    std::vector<TensorSpec> specs;
    std::vector<int> indices;
    std::set<std::string_view> saved;
    for (int i = 0; i < std::ssize(tensors); ++i) {
      if (!is_wanted(Message(i)) || !saved.insert(Message(i).name()).second) continue;
      ABSL_RETURN_IF_ERROR(CheckReadable(i));
      for (std::string& name : NamesOf(Message(i))) {
        specs.push_back({std::move(name), tensors[i].spec().type, tensors[i].spec().shape});
        indices.push_back(i);
      }
    }
    return collector().Serve([&](Collector::Fetch fetch) {
      return WriteSafetensors(path, specs, [&](int entry) -> absl::StatusOr<std::string> {
        const int index = indices[entry];
        const auto read = [&](int64_t rank) { return fetch(index, rank); };
        ABSL_ASSIGN_OR_RETURN(Tensor tensor, tensors[index].Assemble(read));
        return std::move(tensor.bytes);
      });
    });
  }
};

Session::Session(std::unique_ptr<Data> data) : data_(std::move(data)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Session> Session::Create(const plan::Plan& plan, const SessionOptions& options) {
  auto data = std::make_unique<Data>(Data{plan, options.job, options.own_rank});
  ABSL_ASSIGN_OR_RETURN(data->ranks, StartRanks(plan, options));
  data->tensors = PlaceTensors(plan, data->executor().ranks());
  data->IndexTensors();
  if (data->ranks.evaluation) data->PlaceEvaluation(*data->ranks.evaluation);
  if (absl::Status status = data->ReserveAhead(); !status.ok()) {
    if (options.job != nullptr) options.job->peers.FailHere(status);
    return status;
  }
  return Session(std::move(data));
}

int Session::threads() const { return data_->ranks.threads; }

const std::vector<std::string>& Session::notes() const { return data_->ranks.notes; }

const std::vector<std::string>& Session::warnings() const { return data_->ranks.warnings; }

absl::Status Session::Step(const TensorViews& inputs) {
  ABSL_RETURN_IF_ERROR(data_->WriteInputs(inputs));
  ABSL_RETURN_IF_ERROR(data_->BeginStep());
  return data_->executor().Step();
}

absl::Status Session::Step(Batches batches, int64_t number, bool is_last) {
  if (data_->batch_ahead != number) ABSL_RETURN_IF_ERROR(data_->WriteInputs(batches(number)));
  data_->batch_ahead.reset();
  ABSL_RETURN_IF_ERROR(data_->BeginStep());
  if (is_last || !data_->can_write_ahead) return data_->executor().Step();
  return data_->executor().Step(
      [&] { return data_->WriteInputsAhead(batches(number + 1), number + 1); });
}

void Session::TraceNextStep() { data_->traces_next_step = true; }

absl::StatusOr<std::vector<plan::RankTrace>> Session::ReadTraces() const {
  return CollectTraces(data_->plan, data_->executor(), data_->job);
}

absl::Status Session::Evaluate(const TensorViews& inputs) {
  if (!data_->ranks.evaluation) {
    return absl::FailedPreconditionError("the session was not created to evaluate");
  }
  ABSL_RETURN_IF_ERROR(WriteBatch(data_->evaluation_tensors, data_->evaluation_inputs, inputs));
  data_->has_evaluated = true;
  return data_->executor().Evaluate();
}

absl::StatusOr<Tensor> Session::ReadEvaluated(std::string_view name) const {
  ABSL_RETURN_IF_ERROR(data_->executor().CheckUsable());
  if (!data_->has_evaluated) {
    return absl::FailedPreconditionError(
        "evaluation's outputs exist only after it has run, and until the next step");
  }
  const auto& tensors = data_->ranks.evaluation->message().tensors();
  for (int i = 0; i < tensors.size(); ++i) {
    if (IsOutput(tensors[i]) && tensors[i].name() == name) {
      return data_->Collect(data_->evaluation_tensors, i);
    }
  }
  return absl::NotFoundError(absl::StrCat("evaluation has no output ", Quoted(name)));
}

bool Session::has_failed() const { return !data_->executor().CheckUsable().ok(); }

void Session::Salvage() {
  data_->is_salvaged = true;
  // A failed step has written only some of its outputs.
  if (!data_->has_evaluated) data_->has_stepped = false;
}

absl::StatusOr<Tensor> Session::ReadTensor(std::string_view name) const {
  ABSL_ASSIGN_OR_RETURN(const int index, data_->Find(name));
  return ReadTensorAt(index);
}

absl::StatusOr<Tensor> Session::ReadTensorAt(int index) const {
  ABSL_RETURN_IF_ERROR(data_->CheckReadable(index));
  return data_->Collect(data_->tensors, index);
}

absl::Status Session::WriteTensorAt(int index, const TensorView& values) {
  ABSL_RETURN_IF_ERROR(data_->CheckReadable(index));
  const ShardedTensor& tensor = data_->tensors[index];
  ABSL_RETURN_IF_ERROR(CheckFits("the tensor", tensor.spec(), values));
  return tensor.Write(values.bytes);
}

absl::StatusOr<Tensor> Session::ReadShard(std::string_view name, int64_t rank) const {
  ABSL_ASSIGN_OR_RETURN(const int index, data_->Find(name));
  return ReadShardAt(index, rank);
}

absl::StatusOr<Tensor> Session::ReadShardAt(int index, int64_t rank) const {
  ABSL_RETURN_IF_ERROR(data_->CheckReadable(index));
  return data_->tensors[index].ReadShard(rank);
}

absl::Status Session::CheckReplicas() const {
  ABSL_RETURN_IF_ERROR(data_->executor().CheckUsable());
  return data_->collector().Serve([&](Collector::Fetch fetch) -> absl::Status {
    for (int i = 0; i < std::ssize(data_->tensors); ++i) {
      if (!data_->CheckReadable(i).ok()) continue;
      ABSL_RETURN_IF_ERROR(
          data_->tensors[i].CheckReplicas([&](int64_t rank) { return fetch(i, rank); }));
    }
    return absl::OkStatus();
  });
}

absl::Status Session::SaveWeights(const std::string& path) const {
  return data_->Save(path, IsWeight);
}

absl::Status Session::SaveOutputs(const std::string& path) const {
  return data_->Save(path, IsModelOutput);
}

}  // namespace apcc::runtime
