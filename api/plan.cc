#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "api/dl_tensors.h"
#include "api/plan_data.h"
#include "ir/layout/layout_text.h"
#include "ir/plan/plan_file.h"
#include "ir/plan/plan_text.h"
#include "ir/plan/stacking.h"
#include "runtime/plan_tensors.h"
#include "runtime/starting_values.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/proto_file/compact_text.h"
#include "support/proto_file/proto_file.h"

namespace apcc::api {
namespace {

TensorInfo::Role RoleOf(const proto::Tensor& tensor) {
  using Role = TensorInfo::Role;
  if (runtime::IsInput(tensor)) return Role::kInput;
  if (runtime::IsOutput(tensor)) return tensor.statistic() ? Role::kStatistic : Role::kOutput;
  if (!runtime::IsWeight(tensor)) return Role::kInternal;
  return tensor.role() == proto::Tensor::PARAMETER ? Role::kParameter : Role::kBuffer;
}

absl::StatusOr<Tensor> ReadShard(const Plan& plan, int index, int64_t rank,
                                 const runtime::Initializer& values) {
  const plan::Plan& own = plan.data().plan;
  const proto::Tensor& tensor = own.message().tensors(index);
  const Sharding& sharding = own.shardings()[tensor.sharding()];
  runtime::Tensor shard{tensor.type(), sharding.LocalShape(sharding.mesh.CoordinatesOf(rank))};
  ABSL_ASSIGN_OR_RETURN(const std::vector<Stretch> stretches, plan.StretchesOf(index, rank));
  std::string space;
  for (const Stretch& stretch : stretches) {
    space.resize(stretch.count * ByteWidth(shard.type));
    const std::string_view read = values.Read(stretch.first, absl::MakeSpan(space));
    if (const std::optional<double> value = values.FindOverflow(stretch.first, read)) {
      return Invalid(Quoted(tensor.name()), " holds ", *value, ", which does not fit ",
                     TypeName(shard.type));
    }
    shard.bytes += read;
  }
  return ToTensor(std::move(shard));
}

}  // namespace

Plan WrapPlan(plan::Plan plan, std::vector<std::string> notes, std::string folder) {
  const proto::Plan& message = plan.message();
  notes.insert(notes.end(), message.notes().begin(), message.notes().end());
  std::vector<TensorInfo> tensors;
  for (const proto::Tensor& tensor : message.tensors()) {
    const runtime::TensorSpec spec = runtime::SpecOf(plan, tensor);
    tensors.push_back({.name = spec.name,
                       .aliases = {tensor.aliases().begin(), tensor.aliases().end()},
                       .role = RoleOf(tensor),
                       .type = ToDataType(spec.type),
                       .shape = {spec.shape.begin(), spec.shape.end()},
                       .layout = FormatSharding(plan.shardings()[tensor.sharding()]),
                       .trained = tensor.trained()});
  }
  if (message.has_loss()) tensors[message.loss()].is_loss = true;
  return Plan(std::make_shared<const Plan::Data>(
      Plan::Data{std::move(plan), std::move(folder), std::move(tensors), std::move(notes)}));
}

runtime::SessionOptions OptionsFor(const Plan& plan, const Start& start) {
  runtime::SessionOptions options{.seed = start.seed, .plan_folder = plan.data().folder};
  if (start.weights.empty()) return options;
  options.weights_path = start.weights.front();
  options.later_weights_paths.assign(start.weights.begin() + 1, start.weights.end());
  return options;
}

absl::StatusOr<Plan> Plan::Load(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(plan::Plan plan, plan::LoadPlan(path));
  std::error_code ignored;
  return WrapPlan(std::move(plan), {}, std::filesystem::absolute(path, ignored).parent_path());
}

absl::StatusOr<Plan> Plan::Parse(std::string_view bytes) {
  const std::string name = "the plan";
  proto::Plan message;
  ABSL_RETURN_IF_ERROR(ParseProtoFile(bytes, name, plan::kPlanFormatVersion, message));
  ABSL_ASSIGN_OR_RETURN(plan::Plan plan, plan::Plan::Create(std::move(message)));
  ABSL_RETURN_IF_ERROR(plan::VerifyPlan(plan, name));
  return WrapPlan(std::move(plan));
}

absl::Status Plan::Save(const std::string& path) const {
  return WriteProtoFileVersionLast(path, data_->plan.message());
}

std::string Plan::Serialize() const { return data_->plan.message().SerializeAsString(); }

int64_t Plan::world_size() const { return data_->plan.world_size(); }

const std::vector<TensorInfo>& Plan::tensors() const { return data_->tensors; }

bool Plan::has_evaluation() const { return data_->plan.message().has_evaluation(); }

const std::vector<std::string>& Plan::notes() const { return data_->notes; }

std::string Plan::JobText() const { return CompactText(data_->plan.message().job()); }

absl::StatusOr<std::string> Plan::ToText(std::optional<int64_t> rank) const {
  return plan::PlanText(data_->plan, rank);
}

absl::StatusOr<std::vector<Stretch>> Plan::StretchesOf(int tensor, int64_t rank) const {
  if (tensor < 0 || tensor >= std::ssize(tensors()) || rank < 0 || rank >= world_size()) {
    return Invalid("the plan has no tensor number ", tensor, " on a rank ", rank);
  }
  const proto::Tensor& message = data_->plan.message().tensors(tensor);
  const Sharding& sharding = data_->plan.shardings()[message.sharding()];
  std::vector<Stretch> stretches;
  if (!sharding.mesh.Contains(rank)) return stretches;
  plan::Stacking(message, sharding.shape())
      .ForEachJoinedStretch(ShardRegion(sharding, sharding.mesh.CoordinatesOf(rank)),
                            [&](int64_t first, int64_t count, bool repeats) {
                              stretches.push_back({first, count, repeats});
                            });
  return stretches;
}

absl::StatusOr<std::map<int, Tensor>> Plan::StartingShards(int64_t rank, const Start& start) const {
  ABSL_ASSIGN_OR_RETURN(const plan::RankProgram program, data_->plan.Specialize(rank));
  ABSL_ASSIGN_OR_RETURN(const runtime::StartingValues values,
                        runtime::FindStartingValues(data_->plan, OptionsFor(*this, start)));
  std::map<int, Tensor> shards;
  for (const plan::Instruction& instruction : program.startup) {
    const auto* load = std::get_if<plan::Load>(&instruction.operation);
    if (load == nullptr || !load->on_this_rank || values.initializers[load->tensor] == nullptr)
      continue;
    ABSL_ASSIGN_OR_RETURN(shards[load->tensor],
                          ReadShard(*this, load->tensor, rank, *values.initializers[load->tensor]));
  }
  return shards;
}

}  // namespace apcc::api
