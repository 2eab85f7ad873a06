#include "runtime/checkpoint/resumption.h"

#include <cmath>
#include <set>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/layout/region.h"
#include "runtime/checkpoint/notes.h"
#include "runtime/float_conversion.h"
#include "runtime/initializer.h"
#include "runtime/load_task.h"
#include "runtime/plan_tensors.h"
#include "runtime/weights.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/rounding.h"

namespace apcc::checkpoint {
namespace {

using runtime::ListSome;
using Stored = proto::StoredTensor;

class RestoreTask final : public runtime::Task {
 public:
  RestoreTask(const Checkpoint& checkpoint, const Stored& tensor, ElementType type, Region shard,
              runtime::Backend& backend)
      : checkpoint_(checkpoint),
        tensor_(tensor),
        type_(type),
        shard_(std::move(shard)),
        backend_(backend) {}

  absl::Status Issue(const runtime::Operands& operands, runtime::StreamHandle stream) override {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, checkpoint_.Read(tensor_, shard_));
    const runtime::TensorSpec local{std::string(tensor_.name()), type_, RegionShape(shard_)};
    auto stored = runtime::StoredInitializer(tensor_.type(), bytes, nullptr);
    return runtime::MakeLoadTask(runtime::Converted(std::move(stored), tensor_.type(), type_),
                                 local, WholeRegion(local.shape), backend_)
        ->Issue(operands, stream);
  }

 private:
  const Checkpoint& checkpoint_;
  const Stored& tensor_;
  ElementType type_;
  Region shard_;
  runtime::Backend& backend_;
};

}  // namespace

absl::StatusOr<Resumption> Resumption::Create(const plan::Plan& plan, const std::string& folder) {
  ABSL_ASSIGN_OR_RETURN(Checkpoint checkpoint, Checkpoint::Open(folder));
  Resumption resumption(plan, std::move(checkpoint));
  ABSL_ASSIGN_OR_RETURN(
      resumption.data_,
      ReadNote(folder, std::string(resumption.checkpoint_.index().folder()), kDataNoteName));
  const std::vector<StateTensor> state = StateOf(plan);
  resumption.CompareSettings();
  ABSL_RETURN_IF_ERROR(resumption.ReadLearningRate());
  ABSL_RETURN_IF_ERROR(resumption.MatchTensors(state));
  ABSL_RETURN_IF_ERROR(resumption.SetCounters(state));
  return resumption;
}

Position Resumption::position() const {
  const proto::Checkpoint& index = checkpoint_.index();
  Position position{index.step(), index.next_batch(), index.seed(), index.shuffled(), data_, lr_};
  if (const int64_t rows = BatchSizeOf(plan_); rows > 0 && index.batch_size() > 0) {
    position.batch = DivideUp(index.next_batch() * index.batch_size(), rows);
  }
  return position;
}

absl::StatusOr<std::unique_ptr<runtime::Task>> Resumption::PrepareLoad(
    int tensor, Region shard, uint64_t seed, runtime::Backend& backend) const {
  const proto::Tensor& message = plan_.message().tensors(tensor);
  const runtime::TensorSpec spec = runtime::SpecOf(plan_, message);
  if (const auto found = stored_.find(tensor); found != stored_.end()) {
    return std::make_unique<RestoreTask>(checkpoint_, checkpoint_.index().tensors(found->second),
                                         spec.type, std::move(shard), backend);
  }
  if (const auto found = counts_.find(tensor); found != counts_.end()) {
    return runtime::MakeLoadTask(runtime::StoredInitializer(spec.type, found->second, nullptr),
                                 spec, std::move(shard), backend);
  }
  proto::TensorSource source = message.source();
  if (IsScheduleStep(plan_, message)) {
    source.set_fill(static_cast<double>(checkpoint_.index().step()));
  }
  if (lr_ && IsLearningRate(message)) source.set_fill(*lr_);
  ABSL_ASSIGN_OR_RETURN(auto initializer, runtime::InitializerFromSource(spec, source, seed, ""));
  return runtime::MakeLoadTask(std::move(initializer), spec, std::move(shard), backend);
}

void Resumption::CompareSettings() {
  const proto::Checkpoint& index = checkpoint_.index();
  const std::string saved = absl::StrCat(Quoted(checkpoint_.folder()), " was saved with ");
  const std::string optimizer = OptimizerOf(plan_);
  if (!optimizer.empty() && optimizer != index.optimizer()) {
    warnings_.push_back(absl::StrCat(saved, "--optimizer ", Printable(index.optimizer()),
                                     ", but the plan has ", optimizer,
                                     "; only the state that both have goes on"));
  }
  if (const int64_t rows = BatchSizeOf(plan_); rows != index.batch_size()) {
    warnings_.push_back(absl::StrCat(saved, "batches of ", index.batch_size(),
                                     " rows, but the plan's have ", rows,
                                     "; the data goes on at batch ", position().batch));
  }
}

// A plan that was compiled with another rate than the saving one was is meant to use that.
absl::Status Resumption::ReadLearningRate() {
  const std::string& folder = checkpoint_.folder();
  ABSL_ASSIGN_OR_RETURN(const std::string note,
                        ReadNote(folder, std::string(checkpoint_.index().folder()), kLrNoteName));
  const std::optional<double> own = LearningRateOf(plan_);
  if (note.empty() || !own) return absl::OkStatus();
  const std::pair<std::string_view, std::string_view> words =
      absl::StrSplit(note, absl::MaxSplits(' ', 1));
  double given = 0;
  double replaced = 0;
  if (!absl::SimpleAtod(words.first, &given) || !absl::SimpleAtod(words.second, &replaced) ||
      given < 0 || !std::isfinite(given)) {
    return Invalid("the file ", kLrNoteName, " of ", Quoted(folder),
                   " is damaged; restore it, or delete it");
  }
  if (replaced == *own) {
    lr_ = given;
  } else if (given != *own) {
    warnings_.push_back(absl::StrCat(Quoted(folder), " was saved with the learning rate set to ",
                                     given, " in place of ", replaced,
                                     ", but this plan was compiled with ", *own, " and uses that"));
  }
  return absl::OkStatus();
}

absl::Status Resumption::MatchTensors(const std::vector<StateTensor>& state) {
  const auto& saved = checkpoint_.index().tensors();
  const auto another_model = [&](const auto&... parts) {
    return Invalid(Quoted(checkpoint_.folder()), " is a checkpoint of another model: ", parts...,
                   ". To start from some of its weights, merge it and give that to --weights");
  };
  std::map<std::string_view, int> unclaimed;
  for (int i = 0; i < saved.size(); ++i) unclaimed[saved[i].name()] = i;

  std::vector<std::string> lacking;
  std::vector<std::string> rounded;
  for (const StateTensor& tensor : state) {
    const runtime::TensorSpec needed = SpecOf(tensor.description);
    const auto claimed = unclaimed.extract(needed.name);
    if (!claimed) {
      if (IsWeight(tensor.description)) lacking.push_back(needed.name);
      continue;
    }
    const runtime::TensorSpec found = SpecOf(saved[claimed.mapped()]);
    if (!runtime::LoadsAs(found.type, needed.type) || found.shape != needed.shape) {
      return another_model(Quoted(needed.name), " is ", TypeName(found.type, found.shape),
                           " there, but ", TypeName(needed.type, needed.shape), " in the plan");
    }
    stored_[tensor.index] = claimed.mapped();
    for (const int copy : tensor.copies) stored_[copy] = claimed.mapped();
    if (found.type != needed.type && found.type != proto::F32 &&
        found.type != plan_.message().tensors(tensor.index).source().model_type()) {
      rounded.push_back(needed.name);
    }
  }
  if (!lacking.empty()) return another_model("it lacks ", ListSome(lacking));
  if (!rounded.empty()) {
    warnings_.push_back(absl::StrCat(Quoted(checkpoint_.folder()), " holds ", ListSome(rounded),
                                     " only as rounded to 16 bits by the run that saved it"));
  }

  std::vector<std::string> excess;
  for (const auto& [name, i] : unclaimed) {
    if (IsWeight(saved[i])) excess.emplace_back(name);
  }
  if (excess.empty()) return absl::OkStatus();
  const std::string fact = absl::StrCat("has ", ListSome(excess), ", which the plan lacks");
  // Inference may need only a part of the model, and saves nothing.
  if (plan_.message().has_loss()) return another_model("it ", fact);
  warnings_.push_back(absl::StrCat(Quoted(checkpoint_.folder()), " ", fact));
  return absl::OkStatus();
}

absl::Status Resumption::SetCounters(const std::vector<StateTensor>& state) {
  // The parameters, and anything else, whose optimizer state the checkpoint lacks.
  std::set<std::string> fresh;
  for (const StateTensor& tensor : state) {
    if (tensor.description.role() != Stored::OPTIMIZER_STATE || stored_.contains(tensor.index)) {
      continue;
    }
    const std::string_view name = tensor.description.name();
    fresh.emplace(name.substr(0, name.rfind(':')));
  }
  if (!fresh.empty()) {
    warnings_.push_back(absl::StrCat(Quoted(checkpoint_.folder()), " has no optimizer state for ",
                                     ListSome(std::vector(fresh.begin(), fresh.end())),
                                     ", so that starts afresh"));
  }
  // By counter, the parameters that are at each count. Only those of an older plan share one.
  std::map<Counter, std::map<int64_t, std::vector<std::string>>> groups;
  for (const StateTensor& tensor : state) {
    if (!tensor.counter) continue;
    const Stored& saved = checkpoint_.index().tensors(stored_.at(tensor.index));
    const std::string name(saved.name());
    groups[*tensor.counter][fresh.contains(name) ? 0 : saved.optimizer_steps()].push_back(name);
  }
  for (const auto& [counter, by_count] : groups) {
    const auto& [least, behind] = *by_count.begin();
    const auto& [most, ahead] = *by_count.rbegin();
    const runtime::TensorSpec spec =
        runtime::SpecOf(plan_, plan_.message().tensors(counter.tensor));
    std::string& bytes = counts_[counter.tensor];
    bytes.resize(spec.bytes());
    StoreInt(spec.type, most, &bytes[counter.element * ByteWidth(spec.type)]);
    if (least == most) continue;
    return absl::UnimplementedError(
        absl::StrCat("in ", Quoted(checkpoint_.folder()), ", Adam has taken ", least, " steps for ",
                     ListSome(behind), " but ", most, " for ", ListSome(ahead),
                     ", and the plan has one count for them all; compile it again"));
  }
  return absl::OkStatus();
}

}  // namespace apcc::checkpoint
