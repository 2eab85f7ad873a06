// From a one-device program and a job to a verified plan.
//
//   ABSL_ASSIGN_OR_RETURN(ImportedModel model, ReadModel("gpt2.onnx"));
//   ABSL_ASSIGN_OR_RETURN(plan::Plan plan, Compile(model.program, job));
#ifndef APCC_COMPILER_COMPILE_H_
#define APCC_COMPILER_COMPILE_H_

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// Aids for work on the compiler. They print to standard error, and never change the plan.
struct CompileOptions {
  bool print_ir = false;
  bool time_passes = false;
};

// Bad input fails with InvalidArgument, and what apcc cannot do with Unimplemented. Internal means
// a fault of the compiler, such as a plan that the verifier rejects. File paths in `program` must
// be absolute.
absl::StatusOr<plan::Plan> Compile(const proto::Program& program, const proto::Job& job,
                                   const CompileOptions& options = {});

}  // namespace apcc

#endif  // APCC_COMPILER_COMPILE_H_
