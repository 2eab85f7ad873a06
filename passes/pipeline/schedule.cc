#include "passes/pipeline/schedule.h"

namespace apcc::pipeline {

bool SplitsBackward(const proto::Pipeline& settings) {
  return settings.schedule() == proto::Pipeline::ZERO_BUBBLE;
}

absl::StatusOr<std::vector<Call>> Schedule(const Problem&, const proto::Pipeline&) {
  return absl::UnimplementedError("no schedule");
}

}  // namespace apcc::pipeline
