#include "compiler/search/fold.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace apcc::search {
namespace {

using completion::Node;

// How many later products of its kind may be the one that repeats a product.
constexpr size_t kFarthestTwin = 24;

// Equal for nodes that are the same but for their operands.
std::vector<int> FindTokens(const Model& model) {
  auto facts = [&](int n) {
    const Node& node = model.graph[n];
    const Op& op = model.ops[n];
    Shape spec;
    for (size_t d = 0; node.spec && d < node.shape.size(); ++d) {
      const ShardingSpec::Dim& dim = node.spec->dims[d];
      for (const AxisRef& ref : dim.axes) spec.insert(spec.end(), {ref.axis, ref.size, ref.stride});
      spec.push_back(dim.open ? -2 : -1);
    }
    return std::tuple(op.kind, node.type, node.shape, node.rule.sizes, node.rule.kinds,
                      node.rule.operands, node.rule.result, spec, op.has_gradient, op.is_weight,
                      op.is_causal, op.moved_bytes, op.kept, op.redone, op.held);
  };
  std::map<decltype(facts(0)), int> known;
  std::vector<int> tokens;
  tokens.reserve(model.ops.size());
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    tokens.push_back(known.try_emplace(facts(n), known.size()).first->second);
  }
  return tokens;
}

std::set<int> LikelyPeriods(const Model& model, const std::vector<int>& tokens) {
  std::map<int, std::vector<int>> places;
  for (int n = 0; n < std::ssize(tokens); ++n) {
    if (model.ops[n].IsProduct()) places[tokens[n]].push_back(n);
  }
  std::set<int> periods;
  for (const auto& [token, nodes] : places) {
    // From the middle, since the first layer often differs.
    const size_t from = nodes.size() / 3;
    for (size_t i = from + 1; i < std::min(nodes.size(), from + kFarthestTwin); ++i) {
      periods.insert(nodes[i] - nodes[from]);
    }
  }
  return periods;
}

struct Repeat {
  int begin = 0;
  int period = 0;
  int copies = 0;

  int dropped() const { return period * (copies - 2); }
  int end() const { return begin + period * copies; }
};

class Folder {
 public:
  explicit Folder(const Model& model)
      : graph_(model.graph), tokens_(FindTokens(model)), periods_(LikelyPeriods(model, tokens_)) {}

  // The run that drops most, and then those beside it.
  std::vector<Repeat> Find() const {
    std::vector<Repeat> found;
    std::vector<std::pair<int, int>> open = {{0, static_cast<int>(graph_.size())}};
    while (!open.empty()) {
      const auto [begin, end] = open.back();
      open.pop_back();
      const Repeat best = Longest(begin, end);
      if (best.dropped() <= 0) continue;
      found.push_back(best);
      open.insert(open.end(), {{begin, best.begin}, {best.end(), end}});
    }
    return found;
  }

 private:
  // An operand is the same node in both, or lies as far back.
  bool Repeats(int n, int period) const {
    return tokens_[n] == tokens_[n - period] &&
           std::ranges::equal(graph_[n].operands, graph_[n - period].operands,
                              [&](const Node::Operand& late, const Node::Operand& early) {
                                return late.node == early.node ||
                                       (early.node >= 0 && late.node == early.node + period);
                              });
  }

  Repeat Longest(int begin, int end) const {
    Repeat best;
    for (const int period : periods_) {
      int run = 0;
      for (int n = begin + period; n < end; ++n) {
        run = Repeats(n, period) ? run + 1 : 0;
        const Repeat here{n + 1 - run - period, period, run / period + 1};
        if (here.dropped() > best.dropped()) best = here;
      }
    }
    return best;
  }

  const completion::Graph& graph_;
  std::vector<int> tokens_;
  std::set<int> periods_;
};

}  // namespace

void FoldRepeats(Model& model) {
  const int size = static_cast<int>(model.ops.size());
  std::vector<int> stand_in(size);
  std::iota(stand_in.begin(), stand_in.end(), 0);
  std::vector<int> twin = stand_in;
  for (const Repeat& repeat : Folder(model).Find()) {
    for (int n = repeat.begin + repeat.period; n < repeat.end(); ++n) {
      twin[n] = repeat.begin + (n - repeat.begin) % repeat.period;
      stand_in[n] = twin[n] + repeat.period;
    }
  }

  completion::Graph graph;
  std::vector<Op> ops;
  std::vector<int> folded(size);
  for (int n = 0; n < size; ++n) {
    Op& op = model.ops[n];
    if (stand_in[n] != n) {
      Op& kept = ops[folded[n] = folded[stand_in[n]]];
      kept.count += op.count;
      kept.names.insert(kept.names.end(), op.names.begin(), op.names.end());
      continue;
    }
    folded[n] = static_cast<int>(ops.size());
    op.twin = folded[twin[n]];
    ops.push_back(std::move(op));
    for (Node::Operand& operand : graph.emplace_back(std::move(model.graph[n])).operands) {
      if (operand.node != Node::kConstant) operand.node = folded[operand.node];
    }
  }
  model.unfolded_ops = size;
  model.graph = std::move(graph);
  model.ops = std::move(ops);
}

}  // namespace apcc::search
