#include "compiler/import/export_audit.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/export_parameters.h"
#include "compiler/import/onnx_reads.h"
#include "compiler/import/torch_metadata.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Loss = ImportedModel::Loss;
using Names = std::vector<std::string_view>;
using NameSet = absl::flat_hash_set<std::string_view>;

constexpr std::string_view kRawExport = "torch.onnx.export(..., optimize=False)";
constexpr std::string_view kRawTorchScriptExport =
    "torch.onnx.export(..., dynamo=True, optimize=False), or with dynamo=False, "
    "do_constant_folding=False, training=torch.onnx.TrainingMode.TRAINING";

std::string ListNames(const Names& names) {
  constexpr size_t kShown = 12;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) shown.push_back(Quoted(names[i]));
  return absl::StrCat(
      absl::StrJoin(shown, ", "),
      names.size() > kShown ? absl::StrCat(" and ", names.size() - kShown, " more") : "");
}

void ReportParameters(const ParameterFindings& findings, std::string_view export_call,
                      ImportedModel& model) {
  std::vector<std::string> deeds;
  if (!findings.lost.empty()) {
    deeds.push_back("merged, untied, renamed, folded or removed the parameters " +
                    ListNames(findings.lost));
  }
  if (!findings.folded_norms.empty()) {
    deeds.push_back("folded away the batch norms " + ListNames(findings.folded_norms));
  }
  if (!deeds.empty()) {
    model.changed_parameters = absl::StrCat("the exporter ", absl::StrJoin(deeds, ", and "),
                                            "; export with ", export_call);
    model.problems.push_back({.text = model.changed_parameters});
  }
  if (!findings.unread.empty()) {
    model.notes.push_back(
        absl::StrCat("the model reads no parameter under these names, so the export left them "
                     "out, and saved weights will lack them: ",
                     ListNames(findings.unread)));
  }
}

void CheckUpdates(const onnx::GraphProto& graph, ImportedModel& model) {
  NameSet updated;
  for (const proto::Parameter& parameter : model.program.parameters()) {
    if (!parameter.next().empty()) updated.insert(parameter.name());
  }
  Names lost;
  for (const SignatureEntry& entry : Signature(graph)) {
    if ((entry.kind == "BUFFER_MUTATION" || entry.kind == "PARAMETER_MUTATION") &&
        !updated.contains(entry.target)) {
      lost.push_back(entry.target);
    }
  }
  if (lost.empty()) return;
  model.problems.push_back(
      {Loss::kBufferUpdate,
       absl::StrCat("the exporter dropped the buffer updates of ", ListNames(lost),
                    "; export with apcc.export, or train without them by --allow-lost-updates")});
}

// The optimizer removes the Identity that stands for detach(), but the calls that read its result
// still name it.
void CheckDetaches(const onnx::GraphProto& graph, ImportedModel& model) {
  NameSet from_parameters;
  for (const proto::Parameter& parameter : model.program.parameters()) {
    if (!parameter.buffer()) from_parameters.insert(parameter.name());
  }
  NameSet kept;
  const auto is_dropped = [&](std::string_view name) {
    return (name == "detach" || name.starts_with("detach_")) && !kept.contains(name);
  };
  for (const SignatureEntry& entry : Signature(graph)) {
    if (entry.kind == "USER_INPUT") kept.insert(entry.placeholder);
  }
  for (const onnx::NodeProto& node : graph.node()) {
    const FxCall call = SourceCall(node).value_or(FxCall());
    kept.insert(call.name);
    if (absl::c_none_of(node.input(), [&](auto& name) { return from_parameters.contains(name); })) {
      continue;
    }
    from_parameters.insert(node.output().begin(), node.output().end());
    if (absl::c_any_of(call.operands, is_dropped)) {
      model.problems.push_back(
          {.text = absl::StrCat("the detach() before node ", Quoted(node.name()),
                                " was dropped; export with ", kRawExport)});
      return;
    }
  }
}

// Tracing takes two arguments that are the same tensor for one input.
void CheckInputs(const onnx::GraphProto& graph, ImportedModel& model) {
  for (const auto& [name, twin] : FindUnusedInputs(graph, model.program)) {
    const std::string text = absl::StrCat(
        "the input ", Quoted(name), " is unused; if one example tensor was passed for both it and ",
        twin.empty() ? "another input" : Quoted(twin),
        ", export with a clone, and otherwise add --allow-unused-inputs");
    model.problems.push_back({Loss::kUnusedInput, text, std::string(name)});
  }
}

std::string BlindSpots(Exporter exporter, bool is_raw) {
  std::string_view more = exporter == Exporter::kDynamo ? "detach_(), " : "";
  if (exporter == Exporter::kTorchScript) more = "detach(), padding_idx, buffer updates, ";
  if (exporter == Exporter::kDynamo && !is_raw) more = "every detach(), ";
  return absl::StrCat("this file cannot show ", more,
                      "no_grad, requires_grad=False, custom autograd functions, or dropout that "
                      "eval mode turned off; if the model has any, use --stop-gradient or export "
                      "it with apcc.export");
}

}  // namespace

void AuditExport(const onnx::ModelProto& file, ImportedModel& model) {
  const onnx::GraphProto& graph = file.graph();
  const Exporter exporter = ExporterOf(file);
  if (exporter == Exporter::kApcc) return;
  bool is_raw = false;
  if (exporter == Exporter::kDynamo) {
    const ParameterFindings findings = CompareWithSignature(graph, model.program);
    is_raw = findings.is_raw;
    ReportParameters(findings, kRawExport, model);
    CheckUpdates(graph, model);
    if (!is_raw) CheckDetaches(graph, model);
  } else if (exporter == Exporter::kTorchScript) {
    ReportParameters(InspectTorchScriptExport(model.program), kRawTorchScriptExport, model);
  }
  CheckInputs(graph, model);
  model.training_notes.push_back(BlindSpots(exporter, is_raw));
}

}  // namespace apcc
