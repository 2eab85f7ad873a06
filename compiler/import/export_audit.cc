#include "compiler/import/export_audit.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/torch_metadata.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Names = std::vector<std::string_view>;
using NameSet = absl::flat_hash_set<std::string_view>;

std::string ListNames(const Names& names) {
  constexpr size_t kShown = 12;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) shown.push_back(Quoted(names[i]));
  return absl::StrCat(
      absl::StrJoin(shown, ", "),
      names.size() > kShown ? absl::StrCat(" and ", names.size() - kShown, " more") : "");
}

double NumberOr(std::string_view text, double absent) {
  double number = 0;
  return absl::SimpleAtod(text, &number) ? number : absent;
}

// What `call` asked for that its nodes do not do. Empty if nothing.
std::string_view LostArgument(const FxCall& call) {
  if (call.function == "aten.cross_entropy_loss" &&
      NumberOr(call.Argument(5, "label_smoothing"), 0) != 0) {
    return "label_smoothing was dropped; write the smoothed loss with log_softmax instead";
  }
  if (call.function == "aten.embedding" && NumberOr(call.Argument(2, "padding_idx"), -1) >= 0) {
    return "padding_idx was dropped, so the padding row would train; export without it";
  }
  if (call.function == "aten.scaled_dot_product_attention" &&
      NumberOr(call.Argument(4, "dropout_p"), 0) != 0) {
    return "attention dropout was dropped; export in eval mode, or set dropout to 0";
  }
  return {};
}

class Audit {
 public:
  Audit(const onnx::ModelProto& file, ImportedModel& model)
      : graph_(file.graph()), signature_(Signature(graph_)), model_(model) {
    for (proto::Parameter& parameter : *model.program.mutable_parameters()) {
      if (!parameter.buffer()) parameters_[parameter.name()] = &parameter;
    }
  }

  // In a raw export, a parameter is missing only if no call reads it under its own name.
  void CheckSignature() {
    const Reads reads = FindReads();
    NameSet folded;
    for (const onnx::ValueInfoProto& value : graph_.value_info()) {
      for (std::string_view name : FoldedFrom(value)) folded.insert(name);
    }
    // The optimizer turns every Constant node into an initializer.
    const bool surely_raw = folded.empty() && absl::c_any_of(graph_.node(), [](const auto& node) {
                              return node.op_type() == "Constant";
                            });
    Names lost;
    Names unread;
    Names mutated;
    for (const SignatureEntry& entry : signature_) {
      if (absl::EndsWith(entry.kind, "_MUTATION") && entry.kind != "USER_INPUT_MUTATION") {
        mutated.push_back(entry.target);
      }
      if (entry.kind != "PARAMETER") continue;
      const bool missing = !parameters_.contains(entry.target);
      if (folded.contains(entry.target) || (missing && reads.named.contains(entry.placeholder))) {
        lost.push_back(entry.target);
      } else if (missing && !RestoreTie(entry.target, reads)) {
        (surely_raw ? unread : lost).push_back(entry.target);
      }
    }
    ReportLost(lost, "torch.onnx.export(..., optimize=False)");
    if (!unread.empty()) {
      model_.notes.push_back(
          absl::StrCat("the model reads no parameter under these names, so the export left them "
                       "out, and saved weights will lack them: ",
                       ListNames(unread)));
    }
    if (!mutated.empty()) {
      problems_.push_back(absl::StrCat("the updates of ", ListNames(mutated),
                                       " were dropped; export a model that leaves them alone"));
    }
  }

  // The TorchScript exporter replaces a parameter that equals another with an Identity of it, and
  // names a folded one after the node that reads it.
  void CheckTorchScriptExport() {
    Names lost;
    for (const onnx::NodeProto& node : graph_.node()) {
      if (node.op_type() == "Identity" && node.name().starts_with("Identity_") &&
          node.input_size() == 1 && node.output_size() == 1 &&
          parameters_.contains(node.input(0))) {
        lost.push_back(node.output(0));
      }
    }
    for (const proto::Parameter& parameter : model_.program.parameters()) {
      if (parameter.name().starts_with("onnx::")) lost.push_back(parameter.name());
    }
    ReportLost(lost, "torch.onnx.export(..., dynamo=True, optimize=False)");
    model_.notes.emplace_back(
        "PyTorch's TorchScript exporter drops detach() without a trace; if the model calls it, "
        "export with dynamo=True, optimize=False before training");
  }

  void CheckCalls() {
    std::map<std::string_view, std::string_view> first_nodes;
    for (const onnx::NodeProto& node : graph_.node()) {
      const std::optional<FxCall> call = SourceCall(node);
      if (call && !LostArgument(*call).empty())
        first_nodes.emplace(LostArgument(*call), node.name());
    }
    for (const auto& [problem, node] : first_nodes) {
      problems_.push_back(absl::StrCat("at node ", Quoted(node), ", ", problem));
    }
  }

  // The optimizer removes the Identity that stands for detach(), but the calls that read its result
  // still name it.
  void CheckDetaches() {
    const auto is_detach = [](std::string_view name) {
      return name == "detach" || name.starts_with("detach_");
    };
    NameSet from_parameters;
    for (const auto& [name, parameter] : parameters_) from_parameters.insert(name);
    bool kept = false;
    const onnx::NodeProto* reader = nullptr;
    for (const onnx::NodeProto& node : graph_.node()) {
      const FxCall call = SourceCall(node).value_or(FxCall());
      kept |= call.function.starts_with("aten.detach");
      const bool reads_trained = absl::c_any_of(
          node.input(), [&](std::string_view input) { return from_parameters.contains(input); });
      if (!reads_trained) continue;
      from_parameters.insert(node.output().begin(), node.output().end());
      if (reader == nullptr && absl::c_any_of(call.operands, is_detach)) reader = &node;
    }
    if (kept || reader == nullptr) return;
    problems_.push_back(absl::StrCat("the detach() before node ", Quoted(reader->name()),
                                     " was dropped; export with "
                                     "torch.onnx.export(..., optimize=False)"));
  }

  // Tracing takes two arguments that are the same tensor for one input.
  void CheckInputs() {
    NameSet read;
    for (const onnx::NodeProto& node : graph_.node()) {
      read.insert(node.input().begin(), node.input().end());
    }
    for (const proto::Input& input : model_.program.inputs()) {
      if (read.contains(input.name())) continue;
      model_.notes.push_back(
          absl::StrCat("nothing reads the input ", Quoted(input.name()),
                       "; if one example tensor was passed for two inputs, export with a clone"));
    }
  }

  const std::vector<std::string>& problems() const { return problems_; }
  bool has_signature() const { return !signature_.empty(); }

 private:
  struct Reads {
    // The FX values that any call names.
    NameSet named;
    // The parameters that a module's own calls read, by the name that they would have in it.
    absl::flat_hash_map<std::string, NameSet> by_local_name;
  };

  Reads FindReads() const {
    absl::flat_hash_map<std::string_view, std::string_view> placeholders;
    for (const SignatureEntry& entry : signature_) placeholders[entry.target] = entry.placeholder;
    Reads reads;
    for (const onnx::NodeProto& node : graph_.node()) {
      const std::optional<FxCall> call = SourceCall(node);
      if (!call) continue;
      reads.named.insert(call->operands.begin(), call->operands.end());
      for (std::string_view input : node.input()) {
        if (!parameters_.contains(input) ||
            !absl::c_linear_search(call->operands, placeholders[input])) {
          continue;
        }
        const std::string module = ModulePath(node);
        const std::string_view attribute = input.substr(input.rfind('.') + 1);
        reads.by_local_name[absl::StrCat(module, module.empty() ? "" : ".", attribute)].insert(
            input);
      }
    }
    return reads;
  }

  // Tracing gives a tied parameter one of its names. So `wte.weight` is `lm_head.weight` if the
  // traced call in the module `wte` names that `weight` of another module, and never its own.
  bool RestoreTie(std::string_view alias, const Reads& reads) {
    const auto found = reads.by_local_name.find(alias);
    if (found == reads.by_local_name.end() || found->second.size() != 1) return false;
    parameters_.at(*found->second.begin())->add_aliases(alias);
    return true;
  }

  void ReportLost(const Names& lost, std::string_view export_call) {
    if (lost.empty()) return;
    problems_.push_back(absl::StrCat("the exporter merged, folded or removed the parameters ",
                                     ListNames(lost), "; export with ", export_call));
  }

  const onnx::GraphProto& graph_;
  const std::vector<SignatureEntry> signature_;
  ImportedModel& model_;
  absl::flat_hash_map<std::string_view, proto::Parameter*> parameters_;
  std::vector<std::string> problems_;
};

}  // namespace

void AuditExport(const onnx::ModelProto& file, ImportedModel& model) {
  Audit audit(file, model);
  if (audit.has_signature()) {
    audit.CheckSignature();
    audit.CheckCalls();
    audit.CheckDetaches();
    audit.CheckInputs();
  } else if (file.producer_name() == "pytorch") {
    audit.CheckTorchScriptExport();
  }
  if (audit.problems().empty()) return;
  model.training_obstacle =
      absl::StrCat("this export would not train as the PyTorch model does:\n  ",
                   absl::StrJoin(audit.problems(), "\n  "));
}

}  // namespace apcc
