#include "compiler/job/job.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "api/model_data.h"
#include "commands/job_flags.h"
#include "commands/set_flags.h"
#include "support/errors.h"
#include "support/proto_file/compact_text.h"
#include "support/proto_file/proto_file.h"

namespace apcc::api {

Job::Job() : data_(std::make_unique<Data>()) {}
Job::Job(const Job& other) : data_(std::make_unique<Data>(*other.data_)) {}
Job::~Job() = default;

Job& Job::operator=(const Job& other) {
  if (this != &other) *data_ = *other.data_;
  return *this;
}

absl::StatusOr<Job> Job::Load(const std::string& path) {
  Job job;
  ABSL_ASSIGN_OR_RETURN(job.data_->message, ReadJob(path));
  return job;
}

absl::StatusOr<Job> Job::Parse(std::string_view text) {
  Job job;
  if (text.empty()) return job;
  ABSL_RETURN_IF_ERROR(ParseProtoFile(text, "the job", kJobFormatVersion, job.data_->message));
  return job;
}

std::string Job::ToText() const { return CompactText(data_->message); }

bool Job::trains() const { return data_->message.has_optimizer(); }

absl::Status Job::Set(const Flags& flags) {
  cli::JobFlags parsed;
  ABSL_RETURN_IF_ERROR(cli::SetFlags(parsed.Declare(), flags, "a job"));
  if (!parsed.job_path().empty()) return Invalid("use Job::Load in place of --job");
  proto::Job changed = data_->message;
  ABSL_RETURN_IF_ERROR(parsed.Apply(changed));
  data_->message = std::move(changed);
  return absl::OkStatus();
}

void Job::BindDim(std::string_view name, int64_t size) {
  (*data_->message.mutable_dims())[name] = size;
}

void Job::AddMesh(std::string_view name, const std::vector<Axis>& axes,
                  const std::vector<int64_t>& ranks) {
  proto::Mesh& mesh = *data_->message.add_meshes();
  mesh.set_name(name);
  mesh.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  for (const Axis& axis : axes) {
    proto::Mesh::Axis& added = *mesh.add_axes();
    added.set_name(axis.name);
    added.set_size(axis.size);
  }
}

void Job::Shard(std::string_view pattern, std::string_view spec, std::string_view mesh) {
  proto::ValueAnnotation& annotation = *data_->message.add_shard();
  annotation.set_pattern(pattern);
  annotation.set_spec(spec);
  annotation.set_mesh(mesh);
}

void Job::AnnotateOp(std::string_view pattern, const std::vector<std::string>& operands,
                     const std::vector<std::string>& results, std::string_view mesh) {
  proto::OpAnnotation& annotation = *data_->message.add_ops();
  annotation.set_pattern(pattern);
  annotation.set_mesh(mesh);
  annotation.mutable_operands()->Assign(operands.begin(), operands.end());
  annotation.mutable_results()->Assign(results.begin(), results.end());
}

void Job::ReturnGradients() {
  data_->message.clear_optimizer();
  data_->message.mutable_optimizer()->set_kind(proto::Optimizer::NONE);
}

void Job::DisableFusion() { data_->message.set_no_fusion(true); }

void Job::Decompose(std::string_view composite) { data_->message.add_decompose(composite); }

}  // namespace apcc::api
