#include "runtime/cuda/fused/dataflow.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "runtime/cuda/device_types.h"
#include "runtime/cuda/fused/space.h"

namespace apcc::cuda::fused {
namespace {

constexpr int64_t kRegisterBytes = 4;

enum class Level : uint8_t { kUniform, kRow, kPoint };

// Only where no term is rounded to 16 bits, since that depends on the maximum.
std::optional<Dataflow::Exponentials> MatchExponentials(const std::vector<Node>& nodes,
                                                        const Node& sum) {
  if (!IsReduction(sum) || sum.reduction != proto::SUM) return std::nullopt;
  const Node& power = nodes[sum.arguments[0]];
  if (power.function != proto::EXP || power.type != WideType(power.type)) return std::nullopt;
  const Node& difference = nodes[power.arguments[0]];
  if (difference.function != proto::SUB) return std::nullopt;
  const Dataflow::Exponentials match{difference.arguments[0], difference.arguments[1]};
  const Node& maximum = nodes[match.maximum];
  if (!IsReduction(maximum) || maximum.reduction != proto::MAX) return std::nullopt;
  return maximum.arguments[0] == match.terms ? std::optional(match) : std::nullopt;
}

class Builder {
 public:
  Builder(const Problem& problem, bool keeps) : problem_(problem), keeps_(keeps) {}

  Dataflow Build() && {
    for (int node = 0; node < std::ssize(problem_.nodes); ++node) Place(node);
    for (int i = 0; i < std::ssize(problem_.stores); ++i) {
      const Store& store = problem_.stores[i];
      if (!store.per_row) PhaseAt(facts_[store.node].phase).stores.push_back(i);
    }
    for (int phase = 0; phase < std::ssize(flow_.phases); ++phase) {
      for (const int i : flow_.phases[phase].stores) Need(problem_.stores[i].node, phase);
      for (const int node : flow_.phases[phase].reductions) {
        const auto found = flow_.exponentials.find(node);
        Need(found == flow_.exponentials.end() ? problem_.nodes[node].arguments[0]
                                               : found->second.terms,
             phase);
      }
    }
    for (int phase = 0; phase < std::ssize(flow_.phases); ++phase) {
      flow_.kept_bytes = std::max(flow_.kept_bytes, BytesKeptAfter(phase));
    }
    return std::move(flow_);
  }

 private:
  struct Facts {
    Level level = Level::kUniform;
    // The first that can compute the node.
    int phase = 0;
    // For a value at points, the phases that make it and that last read it.
    std::optional<int> made;
    int last_read = 0;
  };

  Dataflow::Phase& PhaseAt(int phase) {
    if (phase >= std::ssize(flow_.phases)) flow_.phases.resize(phase + 1);
    return flow_.phases[phase];
  }

  Level LevelOf(const Operand& input) const {
    // Only the thread that overwrites an element may read it.
    const bool overwritten = std::ranges::any_of(
        problem_.stores, [&](const Store& store) { return store.to.place == input.place; });
    if (overwritten || MovesAlongAny(input, problem_.columns())) return Level::kPoint;
    return MovesAlongAny(input, problem_.rows()) ? Level::kRow : Level::kUniform;
  }

  void Place(int index) {
    const Node& node = problem_.nodes[index];
    Facts facts;
    for (const int argument : node.arguments) {
      facts.level = std::max(facts.level, facts_[argument].level);
      facts.phase = std::max(facts.phase, facts_[argument].phase);
    }
    if (node.kind == Node::Kind::kInput) facts.level = LevelOf(problem_.inputs[node.input]);
    if (IsReduction(node)) {
      if (const auto match = MatchExponentials(problem_.nodes, node); match && !keeps_) {
        flow_.exponentials[index] = *match;
        facts.phase = facts_[match->terms].phase;
      }
      PhaseAt(facts.phase++).reductions.push_back(index);
      facts.level = Level::kRow;
    } else if (facts.level == Level::kRow) {
      PhaseAt(facts.phase).row_nodes.push_back(index);
    } else if (facts.level == Level::kUniform) {
      flow_.uniform_nodes.push_back(index);
    }
    facts_.push_back(facts);
  }

  void Need(int index, int phase) {
    const Node& node = problem_.nodes[index];
    Facts& facts = facts_[index];
    Dataflow::Phase& now = flow_.phases[phase];
    if (facts.level != Level::kPoint || now.computed.contains(index)) return;
    if (node.kind == Node::Kind::kInput) {
      now.recalled.insert(index);
      if (!keeps_) {
        now.loads.insert(index);
      } else if (!MovesAlongAny(problem_.inputs[node.input], problem_.rows())) {
        now.cached_loads.insert(index);
      } else {
        // All at the start, so that a row waits for memory only once.
        flow_.phases[0].loads.insert(index);
        facts.made = 0;
      }
    } else if (facts.made.has_value()) {
      now.recalled.insert(index);
    } else {
      for (const int argument : node.arguments) Need(argument, phase);
      now.computed.insert(index);
      if (keeps_) facts.made = phase;
    }
    facts.last_read = phase;
    if (facts.made.value_or(phase) < phase) flow_.kept.insert(index);
  }

  int BytesKeptAfter(int phase) const {
    int64_t bytes = 0;
    for (const int index : flow_.kept) {
      if (*facts_[index].made > phase || facts_[index].last_read <= phase) continue;
      const Node& node = problem_.nodes[index];
      // Only loads arrive packed.
      const int64_t least = node.kind == Node::Kind::kInput ? 1 : kRegisterBytes;
      bytes += std::max(ByteWidth(node.type), least);
    }
    return static_cast<int>(bytes);
  }

  const Problem& problem_;
  bool keeps_;
  std::vector<Facts> facts_;
  Dataflow flow_;
};

}  // namespace

Dataflow Dataflow::For(const Problem& problem, bool keeps) {
  return Builder(problem, keeps).Build();
}

std::vector<int> FirstReductions(const Problem& problem) {
  return Dataflow::For(problem, /*keeps=*/true).phases[0].reductions;
}

}  // namespace apcc::cuda::fused
