#include "ir/plan/plan_text.h"

#include <algorithm>
#include <map>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/layout/layout_text.h"
#include "ir/plan/folded_calls.h"
#include "ir/plan/footprint.h"
#include "ir/plan/names.h"
#include "ir/plan/schedule_text.h"
#include "ir/plan/stacking.h"
#include "support/names/names.h"

namespace apcc::plan {
namespace {

std::string Lower(std::string_view name) { return absl::AsciiStrToLower(name); }

// "[0,1,2]", or "[0,8,...,504]" for a long list that grows evenly.
std::string RankList(const std::vector<int64_t>& ranks) {
  bool elide = ranks.size() > 8;
  for (size_t i = 2; elide && i < ranks.size(); ++i) {
    elide = ranks[i] - ranks[i - 1] == ranks[1] - ranks[0];
  }
  if (elide) return absl::StrCat("[", ranks[0], ",", ranks[1], ",...,", ranks.back(), "]");
  return absl::StrCat("[", absl::StrJoin(ranks, ","), "]");
}

// Each function and reduction once, in order of first use.
std::string Summary(const Expression& expression) {
  std::vector<std::string> names;
  auto add = [&](const std::string& name) {
    if (!absl::c_linear_search(names, name)) names.push_back(name);
  };
  for (const Expression::Node& node : expression.nodes) {
    if (node.kind == Expression::Node::Kind::kFunction) {
      add(Lower(proto::ScalarFunction_Name(node.function)));
    } else if (node.kind == Expression::Node::Kind::kRowReduction) {
      add("row_" + Lower(proto::Reduction_Name(node.reduction)));
    }
  }
  for (const Expression::Store& store : expression.stores) {
    if (store.accumulate) add("reduce_" + Lower(proto::Reduction_Name(*store.accumulate)));
  }
  return names.empty() ? "copy" : absl::StrJoin(names, " ");
}

std::string WindowDetails(const Window& window) {
  auto list = [&](int64_t WindowAxis::* field) {
    return absl::StrJoin(window.axes, "x", [&](std::string* out, const WindowAxis& axis) {
      absl::StrAppend(out, axis.*field);
    });
  };
  return absl::StrCat("size ", list(&WindowAxis::size), ", stride ", list(&WindowAxis::stride),
                      ", dilation ", list(&WindowAxis::dilation), ", pad ", list(&WindowAxis::pad));
}

std::string AttentionDetails(const Attention& attention) {
  std::string text = absl::StrCat("scale ", attention.scale);
  for (int i = 0; i < attention.biases; ++i) text += ", bias";
  for (int i = 0; i < attention.masks; ++i) text += ", mask";
  for (proto::ScalarFunction comparison : attention.comparisons) {
    absl::StrAppend(&text, ", ", Lower(proto::ScalarFunction_Name(comparison)));
  }
  if (attention.causal) text += ", causal";
  if (attention.window > 0) absl::StrAppend(&text, " within ", attention.window);
  if (attention.dropout > 0) absl::StrAppend(&text, ", dropout ", attention.dropout);
  return text;
}

std::string MatMulDetails(const Instruction& instruction, const MatMul& matmul) {
  if (instruction.inputs.size() < 3) return matmul.relu ? "relu" : "";
  return matmul.relu ? "add relu" : "add";
}

std::string WaitDetails(const Wait& wait) {
  if (wait.event < 0) return "nothing";
  return absl::StrCat("e", wait.event, wait.lag > 0 ? absl::StrCat(" of slot -", wait.lag) : "");
}

class ProgramPrinter {
 public:
  ProgramPrinter(const Plan& plan, const RankProgram& program, bool with_peers)
      : plan_(plan), program_(program), with_peers_(with_peers) {}

  std::string Text() const {
    std::string text = absl::StrCat("  arena ", program_.arena_bytes, " bytes, ",
                                    program_.buffers.size(), " buffers, ", program_.streams,
                                    program_.streams == 1 ? " stream\n" : " streams\n");
    absl::StrAppend(&text, Lines("start-up", program_.startup));
    const std::vector<std::string> titles = SectionTitles();
    for (size_t i = 0; i < titles.size(); ++i) {
      absl::StrAppend(&text, Lines(titles[i], program_.sections[i].instructions));
    }
    const bool plain = std::ranges::all_of(
        program_.schedule, [](const Call& call) { return call.microbatch == 0 && call.slot == 0; });
    std::vector<CallName> calls;
    for (const Call& call : program_.schedule) {
      CallName& name = calls.emplace_back(titles[call.section]);
      const std::string& kind = program_.sections[call.section].name;
      if (plain || kind == "prologue" || kind == "update") continue;
      name.before += " ";
      name.microbatch = call.microbatch;
      if (call.slot != call.microbatch) name.after = absl::StrCat(" in slot ", call.slot);
    }
    return absl::StrCat(text, "  schedule: ", FoldedCalls(calls, ", "), "\n");
  }

 private:
  // Sections of one kind are numbered: "forward.0", "forward.1".
  std::vector<std::string> SectionTitles() const {
    std::vector<std::string> titles;
    std::map<std::string_view, int> seen;
    for (const Section& section : program_.sections) {
      const bool is_alone =
          std::ranges::count(program_.sections, section.name, &Section::name) == 1;
      titles.push_back(is_alone ? section.name
                                : absl::StrCat(section.name, ".", seen[section.name]++));
    }
    return titles;
  }

  std::string Lines(std::string_view title, const std::vector<Instruction>& instructions) const {
    std::string text = absl::StrCat("  ", title, ":\n");
    for (const Instruction& instruction : instructions) {
      std::vector<std::string> parts = {Views(instruction.outputs), Details(instruction)};
      if (!instruction.inputs.empty()) {
        absl::StrAppend(parts.data(), parts[0].empty() ? "" : " <- ", Views(instruction.inputs));
      }
      if (instruction.signal) parts.push_back(absl::StrCat("signal e", *instruction.signal));
      std::erase(parts, "");
      absl::StrAppendFormat(&text, "    s%d %-10s %s", instruction.stream,
                            OperationName(instruction, program_.rank), absl::StrJoin(parts, "; "));
      if (!instruction.name.empty()) absl::StrAppend(&text, "  # ", Printable(instruction.name));
      text.push_back('\n');
    }
    return text;
  }

  std::string Views(const std::vector<View>& views) const {
    return absl::StrJoin(views, ", ", [&](std::string* out, const View& view) {
      absl::StrAppend(out, Printable(program_.buffers[view.buffer].name));
      if (view.offset != 0) absl::StrAppend(out, "+", view.offset);
      absl::StrAppend(out, ": ", TypeName(view.type, view.shape));
      if (!IsDense(view)) absl::StrAppend(out, "{", absl::StrJoin(view.strides, ","), "}");
    });
  }

  std::string ExchangeDetails(const Collective& collective) const {
    const Collective::Move& move = collective.moves[0];
    auto layout = [&](int index) {
      const Sharding& sharding = plan_.shardings()[index];
      return absl::StrCat(FormatSharding(sharding), " on ", Printable(sharding.mesh.name()));
    };
    std::string text = absl::StrCat(layout(move.from), " -> ", layout(move.to));
    if (collective.kind != proto::SEND_RECV) {
      text = absl::StrCat("over ", FormatAxes(plan_.meshes()[collective.mesh], collective.axes),
                          ", ", move.shift != 0 ? absl::StrCat("shift ", move.shift) : text);
    }
    if (!with_peers_) return text;
    for (const Message& message : move.sends) {
      if (message.peer == program_.rank) {
        absl::StrAppend(&text, ", keeps ", message.count);
      } else {
        absl::StrAppend(&text, ", ", message.count, " to rank ", message.peer);
      }
    }
    for (const Message& message : move.receives) {
      if (message.peer == program_.rank) continue;
      absl::StrAppend(&text, ", ", message.count, " from rank ", message.peer);
    }
    return text;
  }

  std::string GroupDetails(const Collective& collective) const {
    std::string text;
    if (collective.kind == proto::ALL_REDUCE || collective.kind == proto::REDUCE_SCATTER) {
      text = Lower(proto::Reduction_Name(collective.reduction)) + " ";
    }
    absl::StrAppend(&text, "over ", FormatAxes(plan_.meshes()[collective.mesh], collective.axes));
    if (with_peers_) absl::StrAppend(&text, ", group ", RankList(collective.group));
    return text;
  }

  std::string Details(const Instruction& instruction) const {
    return std::visit(
        absl::Overload{
            [](const Wait& wait) { return WaitDetails(wait); },
            [](const Iota& iota) {
              return std::string(iota.from_microbatch ? "from the micro-batch" : "");
            },
            [&](const Load& load) {
              return std::string(with_peers_ && !load.on_this_rank ? "left to another rank" : "");
            },
            [](const Fused& fused) { return Summary(*fused.expression); },
            [&](const MatMul& matmul) { return MatMulDetails(instruction, matmul); },
            [](const TopK& top) { return std::string(top.smallest ? "smallest" : ""); },
            [](const Custom& custom) { return Printable(custom.name); },
            [](const Window& window) { return WindowDetails(window); },
            [](const Attention& attention) { return AttentionDetails(attention); },
            [](const Scan& scan) {
              return absl::StrCat(scan.reverse ? "reverse " : "",
                                  scan.exclusive ? "exclusive" : "inclusive");
            },
            [&](const Collective& collective) {
              return absl::StrCat(IsExchange(collective.kind) ? ExchangeDetails(collective)
                                                              : GroupDetails(collective),
                                  ", channel ", collective.channel);
            },
            [](const auto&) { return std::string(); }},
        instruction.operation);
  }

  const Plan& plan_;
  const RankProgram& program_;
  bool with_peers_;
};

std::string TensorLine(const Plan& plan, const proto::Tensor& tensor, std::optional<int64_t> rank) {
  const Sharding& sharding = plan.shardings()[tensor.sharding()];
  std::string line = absl::StrCat("  ", Lower(proto::Tensor::Role_Name(tensor.role())), " ",
                                  Printable(tensor.name()), ": ", TypeName(tensor.type()),
                                  FormatSharding(sharding));
  if (plan.meshes().size() > 1) absl::StrAppend(&line, " on ", Printable(sharding.mesh.name()));
  if (rank && sharding.mesh.Contains(*rank)) {
    const Shape local = sharding.LocalShape(sharding.mesh.CoordinatesOf(*rank));
    absl::StrAppend(&line, ", here ", TypeName(tensor.type(), local));
  }
  if (tensor.has_microbatches()) {
    absl::StrAppend(&line, ", the micro-batches of ",
                    TypeName(tensor.type(), Stacking(tensor, sharding.shape()).joined_shape()));
  }
  if (tensor.trained()) absl::StrAppend(&line, ", trained");
  for (std::string_view alias : tensor.aliases())
    absl::StrAppend(&line, ", also ", Printable(alias));
  return line + "\n";
}

std::string Heading(const Plan& plan, std::optional<int64_t> rank) {
  std::string text =
      absl::StrCat("plan '", Printable(plan.message().model_name()), "' for ", plan.world_size(),
                   plan.world_size() == 1 ? " rank" : " ranks", "\nmeshes:\n");
  for (const Mesh& mesh : plan.meshes()) {
    absl::StrAppend(&text, "  ", Printable(mesh.name()), ": ", FormatMeshAxes(mesh),
                    mesh.axes().empty() ? "" : ", ", "ranks ", RankList(mesh.ranks()), "\n");
  }
  absl::StrAppend(&text, "tensors:\n");
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    absl::StrAppend(&text, TensorLine(plan, tensor, rank));
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> PlanText(const Plan& plan, std::optional<int64_t> rank) {
  if (rank) {
    ABSL_ASSIGN_OR_RETURN(const RankProgram program, plan.Specialize(*rank));
    return absl::StrCat(Heading(plan, rank), "rank ", *rank, ", in stage ", program.stage, ":\n",
                        ProgramPrinter(plan, program, /*with_peers=*/true).Text());
  }
  std::vector<std::vector<int64_t>> ranks_of_stage(plan.message().stages_size());
  for (int64_t r = 0; r < plan.world_size(); ++r) ranks_of_stage[plan.StageOf(r)].push_back(r);
  std::string text = Heading(plan, rank);
  for (const std::vector<int64_t>& ranks : ranks_of_stage) {
    ABSL_ASSIGN_OR_RETURN(const RankProgram program, plan.Specialize(ranks.front()));
    absl::StrAppend(&text, "stage ", program.stage, ", ranks ", RankList(ranks),
                    ", with the shapes of rank ", program.rank, ":\n",
                    ProgramPrinter(plan, program, /*with_peers=*/false).Text());
  }
  if (HasMicrobatches(plan.message())) text += ScheduleText(plan.message());
  return text;
}

}  // namespace apcc::plan
