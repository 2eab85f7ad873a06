#include "compiler/search/ways.h"

#include <map>
#include <numeric>
#include <tuple>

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

// Joins the places of values that some way splits together.
class Threads {
 public:
  Threads(const Model& model, const Ways& ways) {
    for (int n = 0; n < std::ssize(ways); ++n) {
      std::vector<int>& of_ways = threads_.emplace_back();
      for (const Way& way : ways[n]) {
        const int thread = of_ways.emplace_back(Add());
        Join(thread, n, way.result);
        for (size_t i = 0; i < way.operands.size(); ++i) {
          Join(thread, model.graph[n].operands[i].node, way.operands[i]);
        }
      }
    }
  }

  int Of(int node, size_t way) { return Find(threads_[node][way]); }

 private:
  int Add() { return parents_.emplace_back(static_cast<int>(parents_.size())); }
  int Find(int thread) {
    while (parents_[thread] != thread) thread = parents_[thread] = parents_[parents_[thread]];
    return thread;
  }
  void Join(int thread, int node, const Place& place) {
    if (node == Node::kConstant || place.IsWhole()) return;
    const int other = places_.try_emplace({node, place.dim, place.top}, thread).first->second;
    const int root = Find(other);
    parents_[Find(thread)] = root;
  }

  std::vector<std::vector<int>> threads_;
  std::vector<int> parents_;
  std::map<std::tuple<int, int, int64_t>, int> places_;
};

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

double Way::Share(int64_t ranks) const {
  if (IsWhole()) return 1;
  // Ranks that outnumber the piece go on to split the next.
  if (ranks % size == 0 && top % ranks == 0) return 1 / static_cast<double>(ranks);
  const int64_t chunk = (size + ranks - 1) / ranks;
  return static_cast<double>(chunk) / static_cast<double>(size);
}

Ways FindWays(const Model& model) {
  completion::FactorChoice choice(model.graph);
  Ways ways;
  for (int n = 0; n < std::ssize(model.graph); ++n)
    ways.push_back(WaysOf(model.graph[n], n, choice));

  Threads threads(model, ways);
  struct Touches {
    bool batch = false;
    bool input = false;
    bool weights = false;
  };
  std::map<int, Touches> touches;
  for (int n = 0; n < std::ssize(ways); ++n) {
    const Op& op = model.ops[n];
    for (size_t i = 1; i < ways[n].size(); ++i) {
      const Place& place = ways[n][i].result;
      Touches& thread = touches[threads.Of(n, i)];
      thread.input |= op.kind == Op::Kind::kInput;
      thread.batch |= !op.batch.IsWhole() && place.dim == op.batch.dim &&
                      place.top <= op.batch.top && place.top > op.batch.top / op.batch.size;
      thread.weights |= SplitsWeights(model, n, ways[n][i]);
    }
  }
  for (int n = 0; n < std::ssize(ways); ++n) {
    for (size_t i = 1; i < ways[n].size(); ++i) {
      const Touches& thread = touches[threads.Of(n, i)];
      if (thread.input && !thread.weights) ways[n][i].thread = Way::Thread::kData;
      if (thread.batch) ways[n][i].thread = Way::Thread::kBatch;
    }
  }
  return ways;
}

std::optional<proto::CollectiveKind> CollectiveBetween(const Place& from, bool is_partial,
                                                       const Place& to) {
  if (is_partial) return to.IsWhole() ? proto::ALL_REDUCE : proto::REDUCE_SCATTER;
  if (from.IsWhole() || from.SameAs(to)) return std::nullopt;
  return to.IsWhole() ? proto::ALL_GATHER : proto::ALL_TO_ALL;
}

}  // namespace apcc::search
