#include "compiler/search/find_ways.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "llvm/ADT/IntEqClasses.h"
#include "passes/completion/factor_choice.h"

namespace apcc::search {
namespace {

using completion::Node;

Place PlaceIn(const FactorRule& rule, const TensorFactors& tensor, const Way& way) {
  for (int d = 0; d < std::ssize(tensor); ++d) {
    int64_t inner = 1;
    for (size_t i = tensor[d].size(); i-- > 0; inner *= rule.sizes[tensor[d][i]]) {
      const int factor = tensor[d][i];
      if (factor == way.factor) return {d, inner * way.top, way.size};
      for (const auto& [image, windows] : rule.windows) {
        if (way.factor == windows && factor == image) {
          return {d, rule.sizes[image], rule.sizes[image]};
        }
      }
    }
  }
  return {};
}

std::vector<Way> WaysOf(const Node& node, int n, completion::FactorChoice& choice) {
  const FactorRule& rule = node.rule;
  std::vector<Way> ways(1);
  for (int factor = 0; factor < std::ssize(rule.sizes); ++factor) {
    const bool is_image = std::ranges::count(rule.windows, factor, &std::pair<int, int>::first) > 0;
    if (rule.kinds[factor] == FactorKind::kWhole || rule.sizes[factor] < 2 || is_image) continue;
    int64_t top = rule.sizes[factor];
    for (const int64_t size :
         rule.kinds[factor] == FactorKind::kWindow ? Shape{top} : choice.Pieces(n, factor)) {
      ways.push_back({factor, top, size});
      top /= size;
    }
  }
  for (Way& way : ways) {
    for (const TensorFactors& tensor : rule.operands) {
      way.operands.push_back(PlaceIn(rule, tensor, way));
    }
    way.result = PlaceIn(rule, rule.result, way);
    way.is_partial = !way.IsWhole() && way.result.IsWhole() && way.factor != node.free_sum;
  }
  return ways;
}

// Numbers each way, alike for those that split a place of a value in common.
std::vector<std::vector<unsigned>> FindThreads(const Model& model, const Ways& ways) {
  std::vector<std::vector<unsigned>> threads(ways.size());
  llvm::IntEqClasses classes;
  std::map<std::tuple<int, int, int64_t>, unsigned> first_ways;
  auto join = [&](unsigned way, int node, const Place& place) {
    if (node == Node::kConstant || place.IsWhole()) return;
    classes.join(way, first_ways.try_emplace({node, place.dim, place.top}, way).first->second);
  };
  unsigned count = 0;
  for (int n = 0; n < std::ssize(ways); ++n) {
    for (const Way& way : ways[n]) {
      const unsigned own = threads[n].emplace_back(count++);
      classes.grow(count);
      join(own, n, way.result);
      for (size_t i = 0; i < way.operands.size(); ++i) {
        join(own, model.graph[n].operands[i].node, way.operands[i]);
      }
    }
  }
  classes.compress();
  for (std::vector<unsigned>& of_node : threads) {
    for (unsigned& thread : of_node) thread = classes[thread];
  }
  return threads;
}

bool SplitsWeights(const Model& model, int n, const Way& way) {
  for (size_t i = 0; i < way.operands.size() && model.ops[n].IsProduct(); ++i) {
    const int operand = model.graph[n].operands[i].node;
    if (operand != Node::kConstant && model.ops[operand].is_weight && !way.operands[i].IsWhole()) {
      return true;
    }
  }
  return false;
}

}  // namespace

Ways FindWays(const Model& model) {
  completion::FactorChoice choice(model.graph);
  Ways ways;
  for (int n = 0; n < std::ssize(model.graph); ++n)
    ways.push_back(WaysOf(model.graph[n], n, choice));

  const std::vector<std::vector<unsigned>> threads = FindThreads(model, ways);
  struct Touches {
    bool batch = false;
    bool input = false;
    bool weights = false;
  };
  std::map<unsigned, Touches> touches;
  for (int n = 0; n < std::ssize(ways); ++n) {
    const Op& op = model.ops[n];
    for (size_t i = 1; i < ways[n].size(); ++i) {
      const Place& place = ways[n][i].result;
      Touches& thread = touches[threads[n][i]];
      thread.input |= op.kind == Op::Kind::kInput;
      thread.batch |= !op.batch.IsWhole() && place.dim == op.batch.dim &&
                      place.top <= op.batch.top && place.top > op.batch.top / op.batch.size;
      thread.weights |= SplitsWeights(model, n, ways[n][i]);
    }
  }
  for (int n = 0; n < std::ssize(ways); ++n) {
    for (size_t i = 1; i < ways[n].size(); ++i) {
      const Touches& thread = touches[threads[n][i]];
      if (thread.input && !thread.weights) ways[n][i].thread = Way::Thread::kData;
      if (thread.batch) ways[n][i].thread = Way::Thread::kBatch;
    }
  }
  return ways;
}

}  // namespace apcc::search
