#include "tools/apcc/job_flags.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/job/job.h"
#include "ir/layout/layout_text.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// No flag unsets a setting, so those that a job file gives only its own optimizer go with it.
void ChangeKind(proto::Optimizer::Kind kind, proto::Optimizer& optimizer) {
  if (optimizer.kind() == kind) return;
  optimizer.set_kind(kind);
  if (kind != proto::Optimizer::MOMENTUM) optimizer.clear_momentum();
  if (kind == proto::Optimizer::ADAM || kind == proto::Optimizer::ADAMW) return;
  optimizer.clear_beta1();
  optimizer.clear_beta2();
  optimizer.clear_epsilon();
}

}  // namespace

FlagGroup ClusterFlags::Declare(std::string_view default_cluster) {
  return {"CLUSTER",
          {TextFlag({"--cluster", "CLUSTER",
                     absl::StrCat("What to price the plan for: PRESET:NODESxDEVICES, or a Cluster "
                                  "file. Presets: a100-40g, a100, h100, h200, b200, cpu. Default: ",
                                  default_cluster)},
                    cluster_),
           SizeFlag({"--memory", "SIZE", "The memory of a device, as in 60GiB"}, memory_bytes_),
           NumberFlag({"--network-gbps", "N", "The network bandwidth of a node, in Gb/s"},
                      network_gbps_)}};
}

void ClusterFlags::Apply(proto::Job& job) const {
  if (!cluster_.empty()) job.set_cluster(cluster_);
  if (memory_bytes_) job.set_memory_bytes(*memory_bytes_);
  if (network_gbps_) job.set_network_gbps(*network_gbps_);
}

std::vector<FlagGroup> JobFlags::Declare() {
  return {
      {"JOB",
       {TextFlag({"--job", "FILE", "A Job, as text proto or JSON. Flags override it"}, job_path_),
        RepeatedFlag(
            {"--dim", "NAME=SIZE", "Binds a symbolic dimension to its global size. Repeatable"},
            dims_),
        TextFlag({"--mesh", "AXIS=SIZE,...", "The axes, outermost first. Default: one rank"},
                 mesh_),
        RepeatedFlag({"--shard", "GLOB=SPEC",
                      "Fixes the layout of the values whose names match. SPEC has an entry per "
                      "dimension: an axis, a+b, _ (whole) or ? (the compiler's choice). "
                      "Repeatable; the last match wins"},
                     shards_),
        SizeFlag({"--bucket-size", "SIZE", "How much gradient to reduce at once. Default: 25MiB"},
                 bucket_bytes_),
        SwitchFlag({"--no-overlap", "", "Do not overlap communication with compute"},
                   no_overlap_)}},
      {"TRAINING",
       {TextFlag({"--optimizer", "NAME",
                  "Makes a training plan: sgd, momentum, adam or adamw, as in torch.optim"},
                 optimizer_),
        TextFlag({"--loss", "NAME", "The output to minimize. Default: the only scalar output"},
                 loss_),
        NumberFlag({"--lr", "X", "Default: 0.001"}, lr_),
        NumberFlag({"--weight-decay", "X", "Default: 0.01 for adamw, else 0"}, weight_decay_),
        NumberFlag({"--momentum", "X", "For momentum. Default: 0.9"}, momentum_),
        NumberFlag({"--beta1", "X", "For adam and adamw. Default: 0.9"}, beta1_),
        NumberFlag({"--beta2", "X", "For adam and adamw. Default: 0.999"}, beta2_),
        NumberFlag({"--epsilon", "X", "For adam and adamw. Default: 1e-8"}, epsilon_)}},
      cluster_.Declare("cpu, with a device for each rank")};
}

absl::StatusOr<proto::Job> JobFlags::Job() const {
  proto::Job job;
  if (!job_path_.empty()) {
    ABSL_ASSIGN_OR_RETURN(job, ReadJob(job_path_));
  }
  ABSL_RETURN_IF_ERROR(ApplyDims(job));
  ABSL_RETURN_IF_ERROR(ApplyMesh(job));
  ABSL_RETURN_IF_ERROR(ApplyShards(job));
  ABSL_RETURN_IF_ERROR(ApplyOptimizer(job));
  if (bucket_bytes_) job.set_bucket_bytes(*bucket_bytes_);
  if (no_overlap_) job.set_no_overlap(true);
  cluster_.Apply(job);
  if (const absl::Status status = ValidateJob(job); !status.ok()) {
    return Invalid(
        job_path_.empty() ? "" : absl::StrCat("the job from ", job_path_, " and the flags: "),
        status.message());
  }
  job.set_format_version(kJobFormatVersion);
  return job;
}

absl::Status JobFlags::ApplyDims(proto::Job& job) const {
  for (const std::string& text : dims_) {
    const size_t equals = text.find('=');
    int64_t size = 0;
    if (equals == 0 || equals == std::string::npos ||
        !absl::SimpleAtoi(text.substr(equals + 1), &size)) {
      return Invalid("--dim: ", Quoted(text),
                     " is not NAME=SIZE; write one for each, as in --dim batch=8 --dim seq=128");
    }
    (*job.mutable_dims())[text.substr(0, equals)] = size;
  }
  return absl::OkStatus();
}

absl::Status JobFlags::ApplyMesh(proto::Job& job) const {
  if (mesh_.empty()) return absl::OkStatus();
  if (job.meshes_size() > 1) {
    return Invalid("--mesh replaces the job's one mesh, but ", job_path_, " has ",
                   job.meshes_size(), "; change them in the file");
  }
  const absl::StatusOr<std::vector<Mesh::Axis>> axes = ParseMeshAxes(mesh_);
  if (!axes.ok()) return Invalid("--mesh: ", axes.status().message());
  // Annotations refer to the name. The ranks were laid out for the old axes.
  proto::Mesh mesh;
  if (!job.meshes().empty()) mesh.set_name(job.meshes(0).name());
  for (const Mesh::Axis& axis : *axes) {
    proto::Mesh::Axis* added = mesh.add_axes();
    added->set_name(axis.name);
    added->set_size(axis.size);
  }
  job.clear_meshes();
  *job.add_meshes() = std::move(mesh);
  return absl::OkStatus();
}

absl::Status JobFlags::ApplyShards(proto::Job& job) const {
  for (const std::string& text : shards_) {
    // A name may hold '=', and a spec cannot.
    const size_t equals = text.rfind('=');
    if (equals == 0 || equals == std::string::npos) {
      return Invalid("--shard: ", Quoted(text),
                     " is not GLOB=SPEC; write it as in --shard '*.c_fc.weight=_,tp'");
    }
    proto::ValueAnnotation* annotation = job.add_shard();
    annotation->set_pattern(text.substr(0, equals));
    annotation->set_spec(text.substr(equals + 1));
  }
  return absl::OkStatus();
}

absl::Status JobFlags::ApplyOptimizer(proto::Job& job) const {
  if (!optimizer_.empty()) {
    proto::Optimizer::Kind kind = proto::Optimizer::KIND_UNSPECIFIED;
    if (!proto::Optimizer::Kind_Parse(absl::AsciiStrToUpper(optimizer_), &kind) ||
        kind == proto::Optimizer::KIND_UNSPECIFIED) {
      return Invalid("--optimizer: there is no optimizer ", Quoted(optimizer_),
                     "; choose sgd, momentum, adam or adamw");
    }
    ChangeKind(kind, *job.mutable_optimizer());
  }
  if (lr_) job.mutable_optimizer()->set_lr(*lr_);
  if (weight_decay_) job.mutable_optimizer()->set_weight_decay(*weight_decay_);
  if (momentum_) job.mutable_optimizer()->set_momentum(*momentum_);
  if (beta1_) job.mutable_optimizer()->set_beta1(*beta1_);
  if (beta2_) job.mutable_optimizer()->set_beta2(*beta2_);
  if (epsilon_) job.mutable_optimizer()->set_epsilon(*epsilon_);
  if (!loss_.empty()) job.set_loss(loss_);
  return absl::OkStatus();
}

}  // namespace apcc::cli
