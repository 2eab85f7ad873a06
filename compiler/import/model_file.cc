#include "compiler/import/model_file.h"

#include <filesystem>
#include <string_view>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/model_limits.h"
#include "compiler/import/onnx_functions.h"
#include "compiler/import/onnx_model.h"
#include "compiler/import/running_statistics.h"
#include "compiler/import/weights_file.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/file_limit.h"
#include "support/fingerprint.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/proto_file/proto_file.h"
#include "support/proto_file/survey.h"

namespace apcc {
namespace {

constexpr FileLimit kFileLimit = {"a model", kMaxProtoBytes, "export the weights as external data"};

// Before it is mapped, since such files are often huge.
absl::Status CheckCanBeModel(const std::string& path) {
  const std::string start = FirstBytesOf(path);
  ABSL_RETURN_IF_ERROR(RefuseForeignFile(
      path, start, "load the model in Python, and write it as ONNX with apcc.export"));
  if (IsSafetensors(start)) {
    return Invalid(Quoted(path),
                   " is a safetensors file, which has no graph; export the model "
                   "to ONNX, and give this file to `apcc run --weights`");
  }
  return CheckFileSize(path, kFileLimit);
}

absl::Status ResolveWeights(const std::string& path, proto::Parameter& parameter) {
  proto::FileRange& range = *parameter.mutable_source()->mutable_file();
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, TensorBytes(parameter.type(), parameter.shape()));
  ABSL_ASSIGN_OR_RETURN(range, LocateWeights(path, range.path(), range.offset(), bytes));
  return absl::OkStatus();
}

void RecordFile(const std::string& path, std::string_view bytes, proto::Program& program) {
  std::error_code ignored;
  proto::FileRange& file = *program.mutable_file();
  file.set_path(std::filesystem::absolute(path, ignored).lexically_normal().string());
  file.set_file_bytes(std::ssize(bytes));
  file.set_fingerprint(Fingerprint(bytes));
}

absl::StatusOr<ImportedModel> ReadProgram(const std::string& path, std::string_view bytes) {
  ImportedModel model{.path = path};
  ABSL_RETURN_IF_ERROR(ParseProtoFile(bytes, path, kProgramFormatVersion, model.program));
  if (model.program.outputs().empty()) {
    return Invalid(path, ": not an ONNX model, nor a Program with outputs");
  }
  for (proto::Parameter& parameter : *model.program.mutable_parameters()) {
    if (!parameter.source().has_file()) continue;
    ABSL_RETURN_IF_ERROR(
        Within(ResolveWeights(path, parameter), path, ": parameter ", Quoted(parameter.name())));
  }
  LinkRunningStatistics(model.program);
  RecordFile(path, bytes, model.program);
  return model;
}

bool IsAllowed(const ImportedModel::Problem& problem, const proto::Job& job) {
  switch (problem.loss) {
    case ImportedModel::Loss::kBufferUpdate:
      return job.allow_lost_updates();
    case ImportedModel::Loss::kUnusedInput:
      return job.allow_unused_inputs() ||
             absl::c_any_of(job.parameters(), [&](const std::string& pattern) {
               return MatchesGlob(pattern, problem.input);
             });
    case ImportedModel::Loss::kOther:
      break;
  }
  return false;
}

}  // namespace

absl::StatusOr<ImportedModel> ReadModel(const std::string& path) {
  ABSL_RETURN_IF_ERROR(CheckCanBeModel(path));
  ABSL_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  const std::string_view bytes = file.contents();
  auto refuse = [&](std::string_view why) { return Invalid(path, ": ", why); };
  if (bytes.empty()) return refuse("the file is empty");
  ABSL_RETURN_IF_ERROR(Within(CheckNodeCount(CountNodes(bytes)), path));

  // In a Program, the field that is ONNX's graph holds nodes, which have no graph outputs.
  onnx::ModelProto onnx_model;
  if (!onnx_model.ParseFromString(bytes) || onnx_model.graph().output().empty()) {
    ABSL_RETURN_IF_ERROR(CheckBinaryNesting(path, bytes, *onnx::ModelProto::descriptor()));
    if (!absl::EndsWithIgnoreCase(path, ".onnx")) return ReadProgram(path, bytes);
    return refuse("not an ONNX model with outputs; the file is truncated, or of another kind");
  }
  ABSL_RETURN_IF_ERROR(Within(InlineFunctions(onnx_model), path));
  absl::StatusOr<ImportedModel> model = ConvertOnnx(onnx_model, {path, bytes});
  if (!model.ok()) return Within(model.status(), path);
  model->path = path;
  RecordFile(path, bytes, model->program);
  model->training_obstacle = CheckTrainable(*model, proto::Job()).message();
  return model;
}

absl::Status CheckTrainable(const ImportedModel& model, const proto::Job& job) {
  std::string problems;
  for (const ImportedModel::Problem& problem : model.problems) {
    if (!IsAllowed(problem, job)) absl::StrAppend(&problems, "\n  ", problem.text);
  }
  if (problems.empty()) return absl::OkStatus();
  return Invalid(model.path, ": this export would not train as the model does:", problems);
}

}  // namespace apcc
