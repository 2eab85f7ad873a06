// Clusters, as binary, text and JSON. One that is accepted must give a finite price.
#include <cmath>

#include "absl/log/check.h"
#include "compiler/estimate/estimate.h"
#include "ir/plan/plan_file.h"
#include "support/proto_file/proto_file.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {

void Try(std::string_view bytes) {
  static const auto& plan =
      *new plan::Plan(plan::LoadPlan("tests/compatibility/v1/medley.plan").value());
  proto::Cluster message;
  if (!Passes(ParseProtoFile(bytes, "cluster", kClusterFormatVersion, message))) return;
  const absl::StatusOr<Cluster> cluster = Cluster::Create(message);
  if (!Passes(cluster)) return;
  const absl::StatusOr<Estimate> estimate = EstimatePlan(plan, *cluster);
  if (Passes(estimate)) CHECK(std::isfinite(estimate->step_seconds)) << message;
}

}  // namespace apcc::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return apcc::fuzz::MutateFile<apcc::proto::Cluster>(data, size, room, seed);
}
