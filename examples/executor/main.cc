// Trains the two-mesh MLP on the example's own executor.
#include <cstdio>

#include "absl/status/status_macros.h"
#include "apcc/compiler.h"
#include "examples/executor/executor.h"
#include "examples/executor/two_mesh_mlp.h"

namespace executor {
namespace {

absl::Status Train() {
  ABSL_ASSIGN_OR_RETURN(const apcc::api::Model model, TwoMeshMlp());
  ABSL_ASSIGN_OR_RETURN(const apcc::api::Job job, TwoMeshJob());
  ABSL_ASSIGN_OR_RETURN(const apcc::api::Plan plan, apcc::api::Compile(model, job));
  Executor executor(plan);
  ABSL_RETURN_IF_ERROR(executor.StartUp());
  for (int step = 0; step < 10; ++step) {
    ABSL_ASSIGN_OR_RETURN(const double loss, executor.Step(TwoMeshBatch()));
    std::printf("step %d  loss %.6f\n", step, loss);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace executor

int main() {
  const absl::Status status = executor::Train();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
