#include "passes/stages/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "absl/status/status_macros.h"
#include "passes/blocks/forward_pass.h"
#include "passes/support/block_order.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/rounding.h"

namespace apcc::stages {
namespace {

// The search takes time and memory by the square of this.
constexpr int64_t kMostLayers = 1024;

// In program order, as far as the job's stages allow.
absl::StatusOr<std::vector<int>> OrderMainOps(const ModelGraph& graph, const Pins& pins) {
  // For each op, the earliest pin among it and what depends on it.
  Pins deadlines = pins;
  for (size_t n = graph.size(); n-- > 0;) {
    const proto::ModuleSettings* deadline = deadlines[n];
    if (graph[n].role != Role::kMain || deadline == nullptr) continue;
    if (pins[n] != nullptr && deadline->stage() < pins[n]->stage()) {
      return Invalid(
          "the module ", Quoted(deadline->pattern()), " is placed in stage ", deadline->stage(),
          ", but it needs a result of ", Quoted(pins[n]->pattern()), " in stage ", pins[n]->stage(),
          "; values flow from earlier stages to later ones, and --virtual-stages comes back to "
          "the same ranks");
    }
    for (const int operand : graph[n].operands) {
      if (deadlines[operand] == nullptr || deadline->stage() < deadlines[operand]->stage()) {
        deadlines[operand] = deadline;
      }
    }
  }
  std::vector<int> order;
  std::vector<int> keys(graph.size());
  int current = 0;
  for (int n = 0; n < std::ssize(graph); ++n) {
    if (graph[n].role != Role::kMain) continue;
    if (pins[n] != nullptr) current = pins[n]->stage();
    keys[n] = deadlines[n] != nullptr ? std::min(current, deadlines[n]->stage()) : current;
    for (const int operand : graph[n].operands) keys[n] = std::max(keys[n], keys[operand]);
    order.push_back(n);
  }
  std::ranges::stable_sort(order, {}, [&](int n) { return keys[n]; });
  return order;
}

// A place is an index in the order, and means the point before that op.
class Line {
 public:
  Line(const ModelGraph& graph, const Pins& pins, std::vector<int> order)
      : graph_(graph), pins_(pins), order_(std::move(order)), across_(order_.size() + 1) {
    std::vector<int> last_readers(graph.size(), -1);
    for (int place = 0; place < std::ssize(order_); ++place) {
      for (const int operand : graph[order_[place]].operands) last_readers[operand] = place;
    }
    for (int place = 0; place < std::ssize(order_); ++place) {
      const int n = order_[place];
      if (last_readers[n] < 0) continue;
      const int64_t bytes = HeldBytes(graph[n].op->getResult(0));
      across_[place + 1] += bytes;
      across_[last_readers[n] + 1] -= bytes;
    }
    std::partial_sum(across_.begin(), across_.end(), across_.begin());
  }

  // The last of the cheapest places between each two ops that are the core of a layer.
  std::vector<int> Starts(bool any_parameter) const {
    std::vector<bool> is_core(order_.size());
    std::vector<bool> is_open(order_.size(), true);
    int pinned = -1;
    for (int place = 0; place < std::ssize(order_); ++place) {
      is_core[place] = IsCore(graph_[order_[place]], any_parameter);
      if (pins_[order_[place]] == nullptr) continue;
      if (pinned >= 0 && pins_[order_[pinned]]->stage() == pins_[order_[place]]->stage()) {
        std::fill(is_open.begin() + pinned + 1, is_open.begin() + place + 1, false);
      } else {
        if (pinned >= 0) is_core[pinned] = true;
        is_core[place] = true;
      }
      pinned = place;
    }

    std::vector<int> starts;
    std::optional<int> cheapest;
    for (int place = 0; place < std::ssize(order_); ++place) {
      if (is_open[place] && (!cheapest || across_[place] <= across_[*cheapest])) cheapest = place;
      if (!is_core[place]) continue;
      if (cheapest) starts.push_back(starts.empty() ? 0 : *cheapest);
      cheapest.reset();
    }
    if (starts.empty() && !order_.empty()) starts.push_back(0);
    return starts;
  }

  // Leaves the cheapest of every few, and all that the job's stages need.
  std::vector<int> Thinned(const std::vector<int>& starts, int64_t most) const {
    const int64_t group = DivideUp(std::ssize(starts), most);
    if (group <= 1) return starts;
    const std::vector<LayerOps> layers = Layers(starts);
    std::vector<int> kept = {0};
    for (int64_t first = 1; first < std::ssize(starts); first += group) {
      const int64_t end = std::min<int64_t>(first + group, std::ssize(starts));
      const int cheapest = *std::min_element(starts.begin() + first, starts.begin() + end,
                                             [&](int a, int b) { return across_[a] < across_[b]; });
      for (int64_t i = first; i < end; ++i) {
        if (starts[i] == cheapest || layers[i].stage || layers[i - 1].stage)
          kept.push_back(starts[i]);
      }
    }
    return kept;
  }

  std::vector<LayerOps> Layers(const std::vector<int>& starts) const {
    std::vector<LayerOps> layers;
    for (int place = 0; place < std::ssize(order_); ++place) {
      if (layers.size() < starts.size() && starts[layers.size()] == place) layers.emplace_back();
      const int n = order_[place];
      layers.back().ops.push_back(n);
      if (pins_[n] != nullptr) layers.back().stage = pins_[n]->stage();
    }
    return layers;
  }

 private:
  bool IsCore(const ModelOp& each, bool any_parameter) const {
    if (IsProduct(each.op)) return true;
    if (llvm::none_of(each.sources, [&](int n) { return IsParameter(graph_[n].op); })) return false;
    auto map = llvm::dyn_cast<MapOp>(each.op);
    const bool is_bias = map && map.getFunction() == proto::ADD &&
                         llvm::any_of(each.op->getOperands(), [](Value operand) {
                           return IsProduct(RootOf(operand).getDefiningOp());
                         });
    return llvm::isa<GatherOp>(each.op) || (any_parameter && !is_bias);
  }

  const ModelGraph& graph_;
  const Pins& pins_;
  std::vector<int> order_;
  // The bytes that ops before a place make, and ops from there on read.
  std::vector<int64_t> across_;
};

int64_t Nanoseconds(double seconds) { return std::llround(std::min(seconds * 1e9, 0x1p44)); }

}  // namespace

absl::StatusOr<std::vector<LayerOps>> FindLayers(const ModelGraph& graph, const Pins& pins,
                                                 int64_t stages) {
  ABSL_ASSIGN_OR_RETURN(std::vector<int> order, OrderMainOps(graph, pins));
  const Line line(graph, pins, std::move(order));
  std::vector<int> starts = line.Starts(/*any_parameter=*/false);
  if (std::ssize(starts) < stages) starts = line.Starts(/*any_parameter=*/true);
  return line.Layers(line.Thinned(starts, std::max(kMostLayers, 2 * stages)));
}

Chain MakeChain(const ModelGraph& graph, ArrayRef<LayerOps> layers, ArrayRef<OpCost> costs) {
  Chain chain;
  // By the op that makes the value.
  std::map<int, Link> links;
  for (int index = 0; index < std::ssize(layers); ++index) {
    Layer& layer = chain.layers.emplace_back(Layer{.stage = layers[index].stage});
    auto own = [&](int n) {
      const OpCost& cost = costs[n];
      layer.time += Nanoseconds(cost.seconds);
      layer.lasting_bytes += cost.lasting_bytes;
      layer.kept_bytes += cost.kept_bytes;
      layer.passing_bytes = std::max(layer.passing_bytes, cost.passing_bytes);
      Link& link = links[n] = {.from = index, .time = Nanoseconds(cost.transfer_seconds)};
      (graph[n].role == Role::kMain ? link.kept_bytes : link.lasting_bytes) = cost.copy_bytes;
    };
    auto read = [&](int n) {
      if (!links.contains(n)) own(n);
      Link& link = links[n];
      if (index > (link.readers.empty() ? link.from : link.readers.back())) {
        link.readers.push_back(index);
      }
    };
    for (const int n : layers[index].ops) {
      for (const int source : graph[n].sources) read(source);
      for (const int operand : graph[n].operands) {
        if (graph[operand].role == Role::kMain) read(operand);
      }
      own(n);
    }
  }
  for (auto& [n, link] : links) {
    if (!link.readers.empty()) chain.links.push_back(std::move(link));
  }
  return chain;
}

}  // namespace apcc::stages
