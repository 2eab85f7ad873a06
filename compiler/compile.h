// From a one-device program and a job to a verified plan.
//
//   ABSL_ASSIGN_OR_RETURN(ImportedModel model, ReadModel("gpt2.onnx"));
//   ABSL_ASSIGN_OR_RETURN(plan::Plan plan, Compile(model.program, job));
#ifndef APCC_COMPILER_COMPILE_H_
#define APCC_COMPILER_COMPILE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

struct CompileOptions {
  // Aids for work on the compiler. They print to standard error.
  bool print_ir = false;
  bool time_passes = false;
  // Only a plan that is priced and thrown away may go unverified.
  bool verify = true;
  // Off, a pipeline keeps its first cuts, even if they turn out not to fit. Only this changes the
  // plan.
  bool recut = true;
  // Asked between passes. Once it says so, Compile fails with Cancelled.
  std::function<bool()> should_stop;
};

// Bad input fails with InvalidArgument, and what apcc cannot do with Unimplemented. Internal means
// a fault of the compiler, such as a plan that the verifier rejects. File paths in `program` must
// be absolute. Several threads may compile at once.
absl::StatusOr<plan::Plan> Compile(const proto::Program& program, const proto::Job& job,
                                   const CompileOptions& options = {});

}  // namespace apcc

#endif  // APCC_COMPILER_COMPILE_H_
