#include "commands/job_flags.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "commands/flag_values.h"
#include "compiler/job/job.h"
#include "ir/layout/layout_text.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

// The two numbers of "NAME(A,B)".
std::optional<std::pair<double, double>> ArgumentsOf(std::string_view name, std::string_view text) {
  if (!absl::ConsumePrefix(&text, name) || !absl::ConsumePrefix(&text, "(") ||
      !absl::ConsumeSuffix(&text, ")")) {
    return std::nullopt;
  }
  const std::vector<std::string_view> parts = absl::StrSplit(text, ',');
  std::pair<double, double> numbers;
  if (parts.size() != 2 || !absl::SimpleAtod(parts[0], &numbers.first) ||
      !absl::SimpleAtod(parts[1], &numbers.second)) {
    return std::nullopt;
  }
  return numbers;
}

std::optional<proto::TensorSource> ParseSource(std::string_view text) {
  proto::TensorSource source;
  if (double fill = 0; absl::SimpleAtod(text, &fill)) {
    source.set_fill(fill);
  } else if (const auto normal = ArgumentsOf("normal", text)) {
    source.mutable_normal()->set_mean(normal->first);
    source.mutable_normal()->set_stddev(normal->second);
  } else if (const auto uniform = ArgumentsOf("uniform", text)) {
    source.mutable_uniform()->set_low(uniform->first);
    source.mutable_uniform()->set_high(uniform->second);
  } else {
    return std::nullopt;
  }
  return source;
}

}  // namespace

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
        TextFlag({"--sequence-parallel", "AXIS",
                  "Splits the sequence over this tensor-parallel axis wherever the axis splits "
                  "nothing else"},
                 sequence_parallel_),
        TextFlag({"--attention", "fused|unfused",
                  "Whether attention becomes one op, which never holds the scores. Default: fused"},
                 attention_),
        SizeFlag({"--bucket-size", "SIZE", "How much gradient to reduce at once. Default: 25MiB"},
                 bucket_bytes_),
        SwitchFlag({"--no-overlap", "", "Do not overlap communication with compute"},
                   no_overlap_)}},
      {"SEARCH",
       {SwitchFlag({"--auto", "",
                    "Searches for whatever the other flags leave open. Without --mesh, it uses all "
                    "of --cluster"},
                   search_),
        NumberFlag({"--search-seconds", "S",
                    "Bounds the search's time. Without it, the same input gives the same plan"},
                   search_seconds_)}},
      {"PARAMETERS AND OUTPUTS",
       {RepeatedFlag({"--parameters", "GLOB",
                      "Marks graph inputs as parameters, in a file without weights. Repeatable"},
                     parameters_),
        RepeatedFlag({"--init", "GLOB=VALUES",
                      "How parameters start: normal(MEAN,STDDEV), uniform(LOW,HIGH) or a number. "
                      "Repeatable; the last match wins"},
                     initializers_),
        RepeatedFlag({"--keep-output", "GLOB",
                      "Outputs and inner values for the plan to give. A training plan otherwise "
                      "gives only its loss. Repeatable"},
                     keep_outputs_)}},
      {"FOR ANOTHER EXECUTOR",
       {SwitchFlag({"--no-fusion", "", "Make each map and reduction a kernel by itself"},
                   no_fusion_),
        RepeatedFlag({"--decompose", "attention|routed_matmul",
                      "Leave this composite as the ops that it is made of. Repeatable"},
                     decomposed_)}},
      training_.DeclareProblem(),
      training_.DeclareOptimizer(),
      savings_.Declare(),
      pipeline_.Declare(),
      cluster_.Declare("cpu, with a device for each rank")};
}

absl::StatusOr<proto::Job> JobFlags::Job() const {
  proto::Job job;
  if (!job_path_.empty()) {
    ABSL_ASSIGN_OR_RETURN(job, ReadJob(job_path_));
  }
  ABSL_RETURN_IF_ERROR(Apply(job));
  if (const absl::Status status = ValidateJob(job); !status.ok()) {
    return Invalid(
        job_path_.empty() ? "" : absl::StrCat("the job from ", job_path_, " and the flags: "),
        status.message());
  }
  job.set_format_version(kJobFormatVersion);
  return job;
}

absl::Status JobFlags::Apply(proto::Job& job) const {
  if (search_) job.mutable_search();
  if (search_seconds_ && !job.has_search()) return Invalid("--search-seconds needs --auto");
  if (search_seconds_) job.mutable_search()->set_seconds(*search_seconds_);
  ABSL_RETURN_IF_ERROR(ApplyDims(job));
  ABSL_RETURN_IF_ERROR(ApplyMesh(job));
  ABSL_RETURN_IF_ERROR(ApplyShards(job));
  ABSL_RETURN_IF_ERROR(ApplyAttention(job));
  ABSL_RETURN_IF_ERROR(ApplyParameters(job));
  ABSL_RETURN_IF_ERROR(training_.Apply(job));
  ABSL_RETURN_IF_ERROR(savings_.Apply(job));
  ABSL_RETURN_IF_ERROR(pipeline_.Apply(job));
  for (const std::string& pattern : keep_outputs_) job.add_keep_outputs(pattern);
  if (!sequence_parallel_.empty()) job.set_sequence_parallel(sequence_parallel_);
  if (bucket_bytes_) job.set_bucket_bytes(*bucket_bytes_);
  if (no_overlap_) job.set_no_overlap(true);
  if (no_fusion_) job.set_no_fusion(true);
  for (const std::string& composite : decomposed_) job.add_decompose(composite);
  cluster_.Apply(job);
  return absl::OkStatus();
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
    return Invalid("--mesh replaces the job's one mesh, but ", job_path_.empty() ? "it" : job_path_,
                   " has ", job.meshes_size(), "; change them in the file");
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
    const std::optional<PatternValue> parts = SplitPatternValue(text);
    if (!parts) {
      return Invalid("--shard: ", Quoted(text),
                     " is not GLOB=SPEC; write it as in --shard '*.c_fc.weight=_,tp'");
    }
    proto::ValueAnnotation* annotation = job.add_shard();
    annotation->set_pattern(parts->pattern);
    annotation->set_spec(parts->value);
  }
  return absl::OkStatus();
}

absl::Status JobFlags::ApplyAttention(proto::Job& job) const {
  if (attention_.empty()) return absl::OkStatus();
  proto::Job::Attention attention = proto::Job::FUSED;
  if (!proto::Job::Attention_Parse(absl::AsciiStrToUpper(attention_), &attention)) {
    return Invalid("--attention: ", Quoted(attention_), " is neither fused nor unfused");
  }
  job.set_attention(attention);
  return absl::OkStatus();
}

absl::Status JobFlags::ApplyParameters(proto::Job& job) const {
  for (const std::string& pattern : parameters_) job.add_parameters(pattern);
  for (const std::string& text : initializers_) {
    const std::optional<PatternValue> parts = SplitPatternValue(text);
    std::optional<proto::TensorSource> source;
    if (parts) source = ParseSource(parts->value);
    if (!parts || !source) {
      return Invalid("--init: ", Quoted(text),
                     " is not GLOB=normal(MEAN,STDDEV), GLOB=uniform(LOW,HIGH) or GLOB=NUMBER; "
                     "write it as in --init '*.weight=normal(0,0.02)'");
    }
    proto::Initializer* initializer = job.add_initializers();
    initializer->set_pattern(parts->pattern);
    *initializer->mutable_source() = *std::move(source);
  }
  return absl::OkStatus();
}

}  // namespace apcc::cli
