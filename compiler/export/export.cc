#include "compiler/export/export.h"

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/export/jax_tables.h"
#include "compiler/export/omissions.h"
#include "compiler/export/onnx_annotations.h"
#include "compiler/export/onnx_files.h"
#include "compiler/export/table_file.h"
#include "compiler/export/templates.h"
#include "compiler/export/torch_tables.h"
#include "compiler/job/job.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/proto_file/compact_text.h"
#include "support/proto_file/proto_file.h"

namespace apcc::exporting {
namespace {

constexpr std::string_view kJobHeading =
    "# A Job, as proto/job.proto describes it. To compile it:\n"
    "#   apcc compile MODEL --job THIS_FILE -o PLAN\n";

absl::Status WriteJob(const proto::Plan& plan, const std::string& path) {
  // Older plans name their cluster's file.
  const proto::Job job = WithClusterFileInlined(plan.job(), plan.cluster());
  if (path.ends_with(".json")) return WriteProtoFile(path, job);
  return WriteFileAtomically(path, absl::StrCat(kJobHeading, CompactText(job)));
}

absl::Status WriteTables(Json tables, std::string_view python, const Omissions& omissions,
                         const std::string& path) {
  tables["omissions"] = omissions.Sentences();
  return WriteFileAtomically(
      path, path.ends_with(".json") ? JsonText(tables) : PythonText(tables, python));
}

absl::Status Write(const plan::Plan& plan, Target target, const std::string& path,
                   const std::string& model_path, Omissions& omissions) {
  switch (target) {
    case Target::kJob:
      return WriteJob(plan.message(), path);
    case Target::kTorch:
      return WriteTables(TorchTables(plan, omissions), kTorchTemplate, omissions, path);
    case Target::kJax:
      return WriteTables(JaxTables(plan, omissions), kJaxTemplate, omissions, path);
    case Target::kOnnx: {
      ABSL_ASSIGN_OR_RETURN(onnx::ModelProto model, ReadSourceModel(plan.message(), model_path));
      AnnotateModel(plan, model, omissions);
      return WriteModelCopy(plan, model, model_path, path);
    }
  }
  return Invalid("there is no such target");
}

}  // namespace

absl::StatusOr<Exported> ExportPlan(const plan::Plan& plan, Target target,
                                    const std::string& output_path, const Options& options) {
  const std::string compiled_from(plan.message().model_file().path());
  const std::string& model_path = options.model_path.empty() ? compiled_from : options.model_path;
  std::set<std::string> files = {compiled_from, model_path};
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.source().has_file()) files.emplace(tensor.source().file().path());
  }
  ABSL_RETURN_IF_ERROR(CheckSpares(output_path, std::vector(files.begin(), files.end())));
  Omissions omissions;
  ABSL_RETURN_IF_ERROR(Write(plan, target, output_path, model_path, omissions));
  return Exported{omissions.Sentences()};
}

}  // namespace apcc::exporting
