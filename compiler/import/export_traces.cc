#include "compiler/import/export_traces.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/running_statistics.h"
#include "compiler/import/torch_metadata.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// One PyTorch call, and the nodes that it became.
struct Call : FxCall {
  std::vector<proto::Node*> nodes;
};

proto::Node::Attribute& ResetAttribute(proto::Node& node, std::string_view name) {
  auto& attributes = *node.mutable_attributes();
  const auto found = absl::c_find_if(attributes, [&](auto& each) { return each.name() == name; });
  proto::Node::Attribute& attribute = found == attributes.end() ? *attributes.Add() : *found;
  attribute.Clear();
  attribute.set_name(name);
  return attribute;
}

proto::Node* FindNode(const Call& call, std::string_view op) {
  const auto found = absl::c_find_if(call.nodes, [&](auto* node) { return node->op() == op; });
  return found == call.nodes.end() ? nullptr : *found;
}

// The position of `dropout_p`, if `function` is one of PyTorch's attention functions.
std::optional<size_t> DropoutPosition(std::string_view function) {
  if (function == "aten.scaled_dot_product_attention") return 4;
  if (function.starts_with("aten._scaled_dot_product_flash_attention")) return 3;
  if (function == "aten._scaled_dot_product_efficient_attention") return 5;
  return std::nullopt;
}

// The exporter gives these calls another result. One is put right. The others become operators that
// apcc lacks, so that inference refuses them too.
void CorrectResult(const Call& call) {
  auto refuse = [&](std::string_view what) {
    call.nodes.back()->set_op(absl::StrCat(what, ", which PyTorch exports wrongly"));
  };
  if (call.function.starts_with("aten._upsample_") && call.function.ends_with("_aa")) {
    if (proto::Node* resize = FindNode(call, "Resize")) {
      ResetAttribute(*resize, "exclude_outside").add_ints(1);
    }
  } else if (call.function == "aten.scatter_reduce" && call.Argument(4, "reduce") == "mean") {
    refuse("scatter_reduce by mean");
  } else if (call.function.starts_with("aten.avg_pool")) {
    const std::string_view divisor = call.Argument(6, "divisor_override");
    if (!divisor.empty() && divisor != "None") refuse("avg_pool with divisor_override");
  }
}

class Restorer {
 public:
  explicit Restorer(proto::Program& program) : program_(program) {
    for (const proto::Parameter& parameter : program.parameters()) stored_.insert(parameter.name());
  }

  void Restore(const Call& call) {
    if (call.function.starts_with("aten.detach")) {
      if (proto::Node* node = FindNode(call, "Identity")) node->set_op("StopGradient");
    } else if (call.function == "aten.embedding") {
      RestoreEmbedding(call);
    } else if (call.function == "aten.cross_entropy_loss") {
      RestoreSmoothing(call);
    } else if (const std::optional<size_t> position = DropoutPosition(call.function)) {
      RestoreAttentionDropout(call, *position);
    } else if (proto::Node* node = FindNode(call, "BatchNormalization")) {
      RestoreTrainingMode(call, *node);
    }
  }

  // For a Dropout that has a ratio.
  void Activate(proto::Node& dropout) {
    constexpr std::string_view kTrue = "apcc:training_mode";
    if (!std::exchange(has_true_, true)) {
      proto::NamedConstant& constant = *program_.add_constants();
      constant.set_name(kTrue);
      constant.mutable_value()->set_type(proto::BOOL);
      constant.mutable_value()->add_ints(1);
    }
    if (dropout.inputs_size() == 2) dropout.add_inputs();
    dropout.set_inputs(2, kTrue);
  }

  // Each problem, and the first node that has it.
  const std::map<std::string, std::string>& problems() const { return problems_; }

 private:
  void Report(const Call& call, std::string problem) {
    problems_.try_emplace(std::move(problem), call.nodes.back()->name());
  }

  void ReportUnreadable(const Call& call, std::string_view keyword) {
    Report(call, absl::StrCat("the exporter dropped ", keyword, ", and its record of the call to ",
                              Printable(call.function),
                              " does not give it as a fixed value; export with apcc.export"));
  }

  void ReportGone(const Call& call, std::string_view what) {
    Report(call, absl::StrCat(what,
                              " was dropped, with the node that it belongs to; export with "
                              "torch.onnx.export(..., optimize=False)"));
  }

  // 0 if the call leaves it out, or it cannot be read.
  double Probability(const Call& call, size_t position, std::string_view keyword) {
    const std::string_view text = call.Argument(position, keyword);
    double value = 0;
    if (call.is_whole &&
        (text.empty() || (absl::SimpleAtod(text, &value) && value >= 0 && value <= 1))) {
      return value;
    }
    ReportUnreadable(call, keyword);
    return 0;
  }

  void RestoreEmbedding(const Call& call) {
    const std::string_view text = call.Argument(2, "padding_idx");
    int64_t row = -1;
    if (!call.is_whole || (!text.empty() && text != "None" && !absl::SimpleAtoi(text, &row))) {
      return ReportUnreadable(call, "padding_idx");
    }
    if (const std::string_view scaled = call.Argument(3, "scale_grad_by_freq");
        !scaled.empty() && scaled != "False") {
      Report(call, "scale_grad_by_freq was dropped, and apcc lacks it; turn it off");
    }
    proto::Node* gather = FindNode(call, "Gather");
    if (gather == nullptr) {
      if (row >= 0) ReportGone(call, "padding_idx");
      return;
    }
    ResetAttribute(*gather, "wrap").add_ints(0);
    if (row >= 0) ResetAttribute(*gather, "padding_idx").add_ints(row);
  }

  void RestoreSmoothing(const Call& call) {
    const double smoothing = Probability(call, 5, "label_smoothing");
    if (smoothing == 0) return;
    proto::Node* loss = FindNode(call, "SoftmaxCrossEntropyLoss");
    if (loss == nullptr) return ReportGone(call, "label_smoothing");
    ResetAttribute(*loss, "label_smoothing").add_floats(smoothing);
  }

  void RestoreAttentionDropout(const Call& call, size_t position) {
    const double ratio = Probability(call, position, "dropout_p");
    if (ratio == 0) return;
    if (proto::Node* dropout = FindNode(call, "Dropout"); dropout && dropout->inputs_size() >= 2) {
      Activate(*dropout);
    } else if (proto::Node* attention = FindNode(call, "Attention")) {
      ResetAttribute(*attention, "dropout").add_floats(ratio);
    } else {
      ReportGone(call, "attention dropout");
    }
  }

  // The exporter writes inference mode whatever the call says. Without running statistics, it
  // computes the batch's own in other nodes, which is right as it is.
  void RestoreTrainingMode(const Call& call, proto::Node& node) {
    if (!call.function.starts_with("aten._native_batch_norm_legit") &&
        call.function != "aten.native_batch_norm" && call.function != "aten.batch_norm") {
      return;
    }
    if (call.Argument(5, "training") == "True" && node.inputs_size() == 5 &&
        stored_.contains(node.inputs(3))) {
      ResetAttribute(node, "training_mode").add_ints(1);
    }
  }

  proto::Program& program_;
  absl::flat_hash_set<std::string_view> stored_;
  bool has_true_ = false;
  std::map<std::string, std::string> problems_;
};

}  // namespace

void RestoreTraces(const onnx::ModelProto& file, ImportedModel& model) {
  const Exporter exporter = ExporterOf(file);
  Restorer restorer(model.program);
  std::vector<Call> calls;
  absl::flat_hash_map<std::string_view, size_t> indices;
  for (int i = 0; i < file.graph().node_size(); ++i) {
    proto::Node& node = *model.program.mutable_nodes(i);
    if (node.op() == "Where" && node.inputs_size() == 3 &&
        !Metadata(file.graph().node(i), "apcc.by_mode").empty()) {
      node.set_op("ByMode");
      node.mutable_inputs()->DeleteSubrange(0, 1);
    } else if (std::optional<FxCall> call = SourceCall(file.graph().node(i))) {
      const auto [entry, is_new] = indices.try_emplace(call->text, calls.size());
      if (is_new) calls.push_back({*std::move(call), {}});
      calls[entry->second].nodes.push_back(&node);
    } else if (exporter == Exporter::kTorchScript && node.op() == "Dropout" &&
               node.inputs_size() == 2) {
      // This exporter gives every other Dropout its third input.
      restorer.Activate(node);
    }
  }
  for (const Call& call : calls) {
    restorer.Restore(call);
    CorrectResult(call);
  }
  for (const auto& [problem, node] : restorer.problems()) {
    model.problems.push_back({.text = absl::StrCat("at node ", Quoted(node), ", ", problem)});
  }

  if (exporter == Exporter::kOther) return;
  // ONNX updates the running variance with the batch's biased one, and PyTorch with the unbiased.
  for (proto::Node& node : *model.program.mutable_nodes()) {
    if (IsTrainingBatchNorm(node)) ResetAttribute(node, "unbiased").add_ints(1);
  }
}

}  // namespace apcc
