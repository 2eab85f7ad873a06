#include "ir/plan/names.h"

#include <algorithm>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/overload.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "support/names/names.h"

namespace apcc::plan {
namespace {

std::string ExchangeName(const Instruction& instruction, const Collective::Move& move,
                         int64_t rank) {
  auto remote = [&](const Message& message) { return message.peer != rank; };
  bool sends = std::ranges::any_of(move.sends, remote);
  bool receives = std::ranges::any_of(move.receives, remote);
  if (!sends && !receives) {
    sends = !instruction.inputs.empty();
    receives = !instruction.outputs.empty();
  }
  if (sends == receives) return "send_recv";
  return sends ? "send" : "recv";
}

std::string PlaceIn(std::string_view part, const std::vector<Instruction>& instructions,
                    const Instruction& instruction) {
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (&instructions[i] == &instruction) return absl::StrCat(part, " instruction ", i);
  }
  return "";
}

}  // namespace

std::string CollectiveName(proto::CollectiveKind kind) {
  return absl::AsciiStrToLower(proto::CollectiveKind_Name(kind));
}

std::string OperationName(const Instruction& instruction, int64_t rank) {
  const absl::Overload name{[](const Wait&) { return "wait"; },
                            [](const Load&) { return "load"; },
                            [](const Fused&) { return "fused"; },
                            [](const MatMul&) { return "matmul"; },
                            [](const Gather&) { return "gather"; },
                            [](const ScatterAdd&) { return "scatter_add"; },
                            [](const ScatterMax&) { return "scatter_max"; },
                            [](const RoutedMatMul&) { return "routed_matmul"; },
                            [](const RoutedOuter&) { return "routed_outer"; },
                            [](const TopK&) { return "top_k"; },
                            [](const Custom&) { return "custom"; },
                            [](const Window& window) {
                              return absl::AsciiStrToLower(proto::WindowKind_Name(window.kind));
                            },
                            [](const Attention& attention) {
                              return attention.gradients.empty() ? "attention"
                                                                 : "attention_gradient";
                            },
                            [](const Scan&) { return "scan"; },
                            [](const Iota&) { return "iota"; },
                            [](const Reblock& reblock) {
                              if (reblock.kind == Reblock::Kind::kSlice) return "slice";
                              return reblock.kind == Reblock::Kind::kSplit ? "split" : "concat";
                            },
                            [&](const Collective& collective) {
                              return collective.kind == proto::SEND_RECV
                                         ? ExchangeName(instruction, collective.moves.front(), rank)
                                         : CollectiveName(collective.kind);
                            }};
  return std::visit([&](const auto& operation) { return std::string(name(operation)); },
                    instruction.operation);
}

std::string InstructionName(const RankProgram& program, const Instruction& instruction) {
  std::string place = PlaceIn("start-up", program.startup, instruction);
  for (const Section& section : program.sections) {
    place += PlaceIn(section.name, section.instructions, instruction);
  }
  return absl::StrCat(OperationName(instruction, program.rank), " '", Printable(instruction.name),
                      "' (", place, ")");
}

std::string InstructionWithBuffer(const RankProgram& program, const Instruction& instruction) {
  const std::vector<View>& views =
      instruction.inputs.empty() ? instruction.outputs : instruction.inputs;
  return absl::StrCat(InstructionName(program, instruction),
                      views.empty() ? "" : " of " + BufferName(program, views.front().buffer));
}

std::string BufferName(const RankProgram& program, int buffer) {
  return absl::StrCat("buffer '", Printable(program.buffers[buffer].name), "'");
}

}  // namespace apcc::plan
