// All of apcc's C++ API, in the namespace apcc. The other headers put their part in apcc::api.
//
//   absl::StatusOr<apcc::Model> model = apcc::Model::Load("gpt2.onnx");
//   apcc::Job job;
//   absl::Status status = job.Set({{"--mesh", "dp=4"}, {"--optimizer", "adamw"}});
//   job.Shard("x", "dp,_");
//   absl::StatusOr<apcc::Plan> plan = apcc::Compile(*model, job);
//   absl::StatusOr<apcc::Session> session = apcc::Session::Create(*plan);
//   absl::StatusOr<apcc::StepResult> step = session->Step({{"x", x}, {"labels", labels}});
//
// Bad input fails with InvalidArgument or NotFound, what apcc cannot do with Unimplemented, and
// what does not fit with ResourceExhausted. Internal is a fault of apcc's. A message names the
// cause.
//
// Calls share no state, so any number may run at once. Only a ModelBuilder or a Job that is being
// changed needs one thread at a time.
#ifndef APCC_APCC_H_
#define APCC_APCC_H_

#include "apcc/commands.h"
#include "apcc/compiler.h"
#include "apcc/inputs.h"
#include "apcc/job.h"
#include "apcc/model.h"
#include "apcc/plan.h"
#include "apcc/rank_program.h"
#include "apcc/session.h"
#include "apcc/tensor.h"

namespace apcc {
using namespace api;  // NOLINT(google-build-using-namespace): this header's purpose.
}  // namespace apcc

#endif  // APCC_APCC_H_
