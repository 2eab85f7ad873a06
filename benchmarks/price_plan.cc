// Prints a plan's step time under several sets of figures, for benchmarks/fit_presets.py. Unlike
// `apcc estimate`, it reads and unrolls the plan only once.
#include <iostream>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "compiler/estimate/simulation.h"
#include "compiler/job/job.h"
#include "proto/cluster.pb.h"
#include "support/proto_file/proto_file.h"

namespace apcc {
namespace {

constexpr std::string_view kUsage = R"(usage: price_plan PLAN FIGURES...
Each FIGURES is part of a Cluster as a text proto, and overrides the cluster that the plan's job names.)";

absl::Status Price(absl::Span<char* const> words) {
  if (words.size() < 2) return absl::InvalidArgumentError(kUsage);
  proto::Plan message;
  ABSL_RETURN_IF_ERROR(ReadProtoFile(words[0], plan::kPlanFormatVersion, message));
  ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, plan::Plan::Create(std::move(message)));
  ABSL_ASSIGN_OR_RETURN(const Cluster named, ClusterOf(plan.message().job(), plan.world_size()));
  ABSL_ASSIGN_OR_RETURN(SimulatedStep step, SimulateStep(plan, named, {}));
  for (const char* text : words.subspan(1)) {
    proto::Cluster figures;
    ABSL_RETURN_IF_ERROR(ParseProtoFile(text, "FIGURES", kClusterFormatVersion, figures));
    proto::Cluster merged = named.message();
    merged.MergeFrom(figures);
    ABSL_ASSIGN_OR_RETURN(const Cluster cluster, Cluster::Create(std::move(merged)));
    ABSL_RETURN_IF_ERROR(TimeStep(plan, cluster, {}, step));
    std::cout << absl::StrFormat("%.9g\n", step.seconds);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace apcc

int main(int argc, char** argv) {
  const absl::Status status = apcc::Price(absl::MakeSpan(argv + 1, argc - 1));
  if (status.ok()) return 0;
  std::cerr << status.message() << '\n';
  return 2;
}
