#include "ir/plan/plan.h"

#include "ir/plan/plan_tables.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::plan {

absl::StatusOr<Plan> Plan::Create(proto::Plan message) {
  if (message.format_version() > kPlanFormatVersion) {
    return Invalid("the plan has format version ", message.format_version(),
                   ", but this apcc reads up to version ", kPlanFormatVersion,
                   "; use a newer apcc, or compile the model again");
  }
  if (message.format_version() < 1) {
    return Invalid(
        "this is not a plan, or only the start of one, as it has no format version; make one with "
        "`apcc compile`");
  }
  auto tables = std::make_shared<PlanTables>();
  tables->message = std::move(message);
  absl::Status status = ReadTables(*tables);
  for (int i = 0; status.ok() && i < tables->message.stages_size(); ++i) {
    status = Within(CheckStage(*tables, tables->message.stages(i)), "stage ", i);
  }
  if (!status.ok()) {
    return Invalid("the plan is damaged: ", Printable(status.message()),
                   "; compile the model again");
  }
  return Plan(std::move(tables));
}

const proto::Plan& Plan::message() const { return data_->message; }
int64_t Plan::world_size() const { return std::ssize(data_->stage_of_rank); }
const std::vector<Mesh>& Plan::meshes() const { return data_->meshes; }
const std::vector<Sharding>& Plan::shardings() const { return data_->shardings; }
int Plan::StageOf(int64_t rank) const { return data_->stage_of_rank[rank]; }

absl::StatusOr<RankProgram> Plan::Specialize(int64_t rank) const {
  if (rank < 0 || rank >= world_size()) {
    return Invalid("there is no rank ", rank, "; the plan's ranks are 0 to ", world_size() - 1);
  }
  return SpecializeStage(*data_, rank);
}

}  // namespace apcc::plan
