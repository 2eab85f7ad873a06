#include "compiler/check/batches.h"

#include "absl/status/status_macros.h"
#include "compiler/compile.h"

namespace apcc {
namespace {

// A plan that shows what the inputs index. The numbers of micro-batches and of their rows would
// pass for bounds.
proto::Plan WithoutLoop(const proto::Program& program, proto::Job job, const plan::Plan& plan) {
  if (job.microbatches().count() <= 1) return plan.message();
  job.clear_microbatches();
  job.clear_pipeline();
  job.set_no_evaluation(true);
  const absl::StatusOr<plan::Plan> plain = Compile(program, job);
  return plain.ok() ? plain->message() : plan.message();
}

}  // namespace

absl::StatusOr<Batches> Batches::Open(const proto::Program& program, const proto::Job& job,
                                      const plan::Plan& plan, const CheckOptions& options) {
  Batches batches(options.batches);
  const std::vector<runtime::TensorSpec> inputs = runtime::InputSpecs(plan);
  std::vector<std::string> paths = options.more_data_paths;
  if (!options.data_path.empty()) paths.insert(paths.begin(), options.data_path);
  if (!paths.empty()) {
    ABSL_ASSIGN_OR_RETURN(batches.file_, runtime::DataFile::Open(paths, inputs));
  } else if (options.batches.empty() && !inputs.empty()) {
    batches.synthetic_.emplace(program, WithoutLoop(program, job, plan), inputs,
                               options.session.seed);
  }
  return batches;
}

NamedTensors Batches::At(int64_t step) {
  NamedTensors batch;
  if (file_) {
    for (const auto& [name, view] : file_->Batch(step)) {
      batch[name] = HostTensor::FromBytes(view.type, view.shape, view.bytes);
    }
    return batch;
  }
  if (synthetic_) {
    batch = synthetic_->NextBatch();
  } else if (!given_->empty()) {
    batch = (*given_)[step % std::ssize(*given_)];
  }
  for (auto& [name, tensor] : batch) tensor = Rounded(tensor);
  return batch;
}

std::vector<std::string> Batches::warnings() const {
  return file_ ? file_->warnings() : std::vector<std::string>();
}

}  // namespace apcc
