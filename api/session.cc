#include "apcc/session.h"

#include <list>
#include <mutex>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "api/copy_state.h"
#include "api/custom_kernels.h"
#include "api/dl_tensors.h"
#include "api/plan_data.h"
#include "api/restart.h"
#include "runtime/checkpoint/saver.h"
#include "runtime/hyperparameters.h"
#include "runtime/plan_tensors.h"
#include "runtime/session.h"
#include "runtime/step_statistics.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::api {
namespace {

absl::Status About(std::string_view name, const absl::Status& status) {
  return Within(status, "the tensor for ", Quoted(name));
}

// The views point into the caller's tensors, or into `copies`.
struct Batch {
  runtime::TensorViews views;
  std::list<std::string> copies;
};

}  // namespace

struct Session::Data {
  Data(Plan given, void* stream) : plan(std::move(given)), memory(stream) {}

  const plan::Plan& own_plan() const { return plan.data().plan; }
  PlanSession target() { return {own_plan(), *session}; }

  absl::Status UseGpus(const CudaOptions& given) {
    options.backend = runtime::BackendKind::kCuda;
    options.cuda.graphs = given.graphs;
    if (given.communicator == nullptr) {
      if (plan.world_size() > 1) return absl::OkStatus();
      peers = std::make_unique<runtime::NoPeers>();
      options.own_rank = {0, given.device, peers.get()};
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const cuda::CallersGpu* gpu, memory.Gpu(given.device));
    ABSL_ASSIGN_OR_RETURN(cuda::CallersGpu::Membership member, gpu->Join(given.communicator));
    if (member.size != plan.world_size()) {
      return Invalid("the plan has ", plan.world_size(), " ranks, but the communicator has ",
                     member.size);
    }
    peers = std::move(member.peers);
    options.own_rank = {member.rank, given.device, peers.get()};
    return absl::OkStatus();
  }

  absl::Status Gather(const Inputs& inputs, Batch& batch) {
    for (const auto& [name, tensor] : inputs) {
      const absl::StatusOr<runtime::TensorView> view =
          memory.Read(tensor, batch.copies.emplace_back());
      ABSL_RETURN_IF_ERROR(About(name, view.status()));
      batch.views[name] = *view;
    }
    return absl::OkStatus();
  }

  absl::Status SetLearningRate(double value) {
    ABSL_ASSIGN_OR_RETURN(const auto replaced,
                          runtime::ReplacedHyperparameters(own_plan(), {.lr = value}));
    for (const auto& [index, number] : replaced)
      ABSL_RETURN_IF_ERROR(WriteNumber(target(), index, number));
    position.lr = value;
    return absl::OkStatus();
  }

  // Starts new ranks only when they are needed, so the state can be saved even if that fails.
  absl::Status Run(const Inputs& inputs, bool evaluates) {
    Batch batch;
    ABSL_RETURN_IF_ERROR(Gather(inputs, batch));
    if (needs_restart) {
      ABSL_ASSIGN_OR_RETURN(session, Restarted(target(), options));
      needs_restart = false;
      if (position.lr) ABSL_RETURN_IF_ERROR(SetLearningRate(*position.lr));
    }
    const bool was_whole = !session->has_failed();
    absl::Status status = evaluates ? session->Evaluate(batch.views) : session->Step(batch.views);
    // Ranks in other processes may not have failed, and would not start again.
    if (was_whole && session->has_failed() && has_all_ranks() &&
        (evaluates || !StepChangesWeights(own_plan()))) {
      session->Salvage();
      needs_restart = true;
    }
    return status;
  }

  bool has_all_ranks() const { return peers == nullptr || plan.world_size() == 1; }

  absl::Status CheckHasAllRanks() const {
    if (has_all_ranks()) return absl::OkStatus();
    return absl::UnimplementedError(
        "with the caller's communicator, apcc writes no files; use Read or ReadShard");
  }

  std::mutex mutex;
  Plan plan;
  CallersMemory memory;
  // Of a session that runs one rank on the caller's GPU.
  std::unique_ptr<runtime::Peers> peers;
  runtime::SessionOptions options;
  std::optional<runtime::Session> session;
  bool needs_restart = false;
  std::vector<std::string> notes;
  checkpoint::Position position;
};

Session::Session(std::unique_ptr<Data> data) : data_(std::move(data)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Session> Session::Create(const Plan& plan, const SessionOptions& options) {
  if (!(options.timeout_seconds > 0)) return Invalid("the timeout must be positive");
  auto data = std::make_unique<Data>(plan, options.cuda ? options.cuda->stream : nullptr);
  runtime::SessionOptions& own = data->options;
  own = OptionsFor(plan, options.start);
  own.threads = options.threads;
  own.timeout = absl::Seconds(options.timeout_seconds);
  own.evaluates = options.evaluates;
  own.prepare_custom = PreparerOf(options, plan.world_size());
  if (options.cuda) ABSL_RETURN_IF_ERROR(data->UseGpus(*options.cuda));

  data->position.seed = own.seed;
  std::optional<checkpoint::Resumption> resumption;
  if (!options.resume.empty()) {
    ABSL_ASSIGN_OR_RETURN(resumption,
                          checkpoint::Resumption::Create(data->own_plan(), options.resume));
    data->position = resumption->position();
    data->notes = resumption->warnings();
    own.resumption = &*resumption;
    own.seed = data->position.seed;
  }
  ABSL_ASSIGN_OR_RETURN(data->session, runtime::Session::Create(data->own_plan(), own));
  own.resumption = nullptr;
  for (const auto* more : {&data->session->notes(), &data->session->warnings()}) {
    data->notes.insert(data->notes.end(), more->begin(), more->end());
  }
  return Session(std::move(data));
}

const std::vector<std::string>& Session::notes() const { return data_->notes; }

int64_t Session::steps() const {
  const std::scoped_lock lock(data_->mutex);
  return data_->position.step;
}

uint64_t Session::seed() const {
  const std::scoped_lock lock(data_->mutex);
  return data_->position.seed;
}

absl::StatusOr<StepResult> Session::Step(const Inputs& inputs) {
  const std::scoped_lock lock(data_->mutex);
  ABSL_RETURN_IF_ERROR(data_->Run(inputs, /*evaluates=*/false));
  const plan::Plan& plan = data_->own_plan();
  if (!plan.message().has_loss()) return StepResult();
  ++data_->position.step;
  ++data_->position.batch;
  ABSL_ASSIGN_OR_RETURN(const runtime::Tensor loss,
                        data_->session->ReadTensorAt(plan.message().loss()));
  ABSL_ASSIGN_OR_RETURN(const runtime::StepStatistics statistics,
                        runtime::ReadStatistics(plan, *data_->session));
  return StepResult{LoadDouble(loss.type, loss.bytes.data()), statistics.grad_norm, statistics.lr,
                    statistics.skipped.value_or(false)};
}

absl::StatusOr<std::map<std::string, Tensor>> Session::Evaluate(const Inputs& inputs) {
  const std::scoped_lock lock(data_->mutex);
  ABSL_RETURN_IF_ERROR(data_->Run(inputs, /*evaluates=*/true));
  std::map<std::string, Tensor> outputs;
  for (const proto::Tensor& tensor : data_->own_plan().message().evaluation().tensors()) {
    if (!runtime::IsModelOutput(tensor)) continue;
    ABSL_ASSIGN_OR_RETURN(runtime::Tensor values, data_->session->ReadEvaluated(tensor.name()));
    outputs[std::string(tensor.name())] = ToTensor(std::move(values));
  }
  return outputs;
}

absl::StatusOr<Tensor> Session::Read(std::string_view name) const {
  const std::scoped_lock lock(data_->mutex);
  ABSL_ASSIGN_OR_RETURN(runtime::Tensor tensor, data_->session->ReadTensor(name));
  return ToTensor(std::move(tensor));
}

absl::Status Session::ReadInto(std::string_view name, const DLTensor& destination) const {
  const std::scoped_lock lock(data_->mutex);
  ABSL_ASSIGN_OR_RETURN(const runtime::Tensor tensor, data_->session->ReadTensor(name));
  return About(name, data_->memory.Write(tensor.view(), destination));
}

absl::StatusOr<Tensor> Session::ReadShard(std::string_view name, int64_t rank) const {
  const std::scoped_lock lock(data_->mutex);
  ABSL_ASSIGN_OR_RETURN(runtime::Tensor tensor, data_->session->ReadShard(name, rank));
  return ToTensor(std::move(tensor));
}

absl::Status Session::Write(std::string_view name, const DLTensor& values) {
  const std::scoped_lock lock(data_->mutex);
  std::string copy;
  const absl::StatusOr<runtime::TensorView> view = data_->memory.Read(values, copy);
  ABSL_RETURN_IF_ERROR(About(name, view.status()));
  std::vector<std::string> others;
  bool is_found = false;
  // A buffer that nothing assigns has a copy on each mesh that reads it.
  const auto& tensors = data_->own_plan().message().tensors();
  for (int i = 0; i < tensors.size(); ++i) {
    if (!runtime::IsWeight(tensors[i])) continue;
    for (std::string& each : runtime::NamesOf(tensors[i])) {
      if (each == name) ABSL_RETURN_IF_ERROR(WriteConverted(data_->target(), i, *view));
      is_found = is_found || each == name;
      others.push_back(std::move(each));
    }
  }
  if (is_found) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("the plan has no parameter or buffer ", Quoted(name), DidYouMean(name, others)));
}

absl::Status Session::SetLearningRate(double lr) {
  const std::scoped_lock lock(data_->mutex);
  return data_->SetLearningRate(lr);
}

absl::Status Session::CopyStateFrom(const Session& other) {
  if (other.data_ == data_) return absl::OkStatus();
  const std::scoped_lock lock(data_->mutex, other.data_->mutex);
  if (other.data_->position.seed != data_->position.seed) {
    return Invalid("the session has the seed ", data_->position.seed, ", but the other has ",
                   other.data_->position.seed);
  }
  ABSL_RETURN_IF_ERROR(CopyState(other.data_->target(), data_->target()));
  const std::optional<double> own_lr = data_->position.lr;
  data_->position = other.data_->position;
  if (!data_->position.lr) data_->position.lr = own_lr;
  return data_->position.lr ? data_->SetLearningRate(*data_->position.lr) : absl::OkStatus();
}

absl::Status Session::SaveWeights(const std::string& path) const {
  const std::scoped_lock lock(data_->mutex);
  ABSL_RETURN_IF_ERROR(data_->CheckHasAllRanks());
  return data_->session->SaveWeights(path);
}

absl::Status Session::SaveCheckpoint(const std::string& folder) const {
  const std::scoped_lock lock(data_->mutex);
  ABSL_RETURN_IF_ERROR(data_->CheckHasAllRanks());
  if (!data_->own_plan().message().has_loss()) {
    return Invalid("a checkpoint needs a plan that trains; save the weights instead");
  }
  ABSL_ASSIGN_OR_RETURN(checkpoint::Saver saver,
                        checkpoint::Saver::Create(data_->own_plan(), folder, nullptr));
  return saver.Save(*data_->session, data_->position);
}

}  // namespace apcc::api
