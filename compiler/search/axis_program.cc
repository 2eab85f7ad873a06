#include "compiler/search/axis_program.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "compiler/search/given_specs.h"
#include "compiler/search/pairwise.h"

namespace apcc::search {
namespace {

using completion::Node;

// Of two equal reshards the earlier wins, which lies before an op's handle and not after it.
constexpr double kDelayPenalty = 1e-6;
// Slicing is free, but what is only ever read in slices should arrive that way.
constexpr double kHoldingPenalty = 1e-2;
// To store a weight split and use it whole is ZeRO's job, which also lets go of it again.
constexpr double kGatherPenalty = 1e3;
// A little less than a reduce-scatter and an all-gather, which need their blocks rearranged.
constexpr double kAllReducePasses = 1.9;
// An all-to-all also copies, before and after.
constexpr double kAllToAllPasses = 2;
// In all-gathers of the value: the price of a reshard that needs an annotation, and of one that no
// annotation can ask for.
constexpr double kHandlePenalty = 0.02;
constexpr double kDefiancePenalty = 1e3;

// How a value is handed to its users, and whether their gradients of it are partial sums.
struct Offer {
  Place place;
  bool has_partial_gradient = false;

  bool Matches(const Offer& other) const {
    return place.SameAs(other.place) && has_partial_gradient == other.has_partial_gradient;
  }
};

Offer Wanted(const Way& way, size_t operand) {
  return {way.operands[operand], !way.IsWhole() && way.operands[operand].IsWhole()};
}

bool Obeys(const Node& node, const Way& way) {
  if (!node.spec) return true;
  for (int d = 0; d < std::ssize(node.shape); ++d) {
    const ShardingSpec::Dim& dim = node.spec->dims[d];
    if (dim.axes.empty()) continue;
    return dim.exact ? way.result.SameAs(PlaceOf(*dim.exact, d)) : way.result.dim == d;
  }
  return way.result.IsWhole() || node.spec->dims[way.result.dim].open;
}

bool Belongs(Regime::Family family, const Op& op, const Way& way) {
  if (way.IsWhole() || family == Regime::Family::kAny) return true;
  if (family == Regime::Family::kFeatures) {
    return way.thread == Way::Thread::kFeatures && op.kind != Op::Kind::kInput;
  }
  return op.kind != Op::Kind::kParameter &&
         way.thread ==
             (family == Regime::Family::kBatch ? Way::Thread::kBatch : Way::Thread::kData);
}

// Completion carries a split through an op that is no product for as long as it can. It would not
// run the op in `way` if the operand arrived at `place`.
bool DefiesCompletion(const Node& node, const std::vector<Way>& ways, const Way& way,
                      size_t operand, const Place& place) {
  return !place.IsWhole() && !node.spec && !way.operands[operand].SameAs(place) &&
         (way.IsWhole() || node.operands.size() == 1) &&
         std::ranges::any_of(
             ways, [&](const Way& other) { return other.operands[operand].SameAs(place); });
}

// Each op has a variable for its way, and one for its offer. So a reshard or a reduction that
// several users share is paid once.
class AxisProgram {
 public:
  AxisProgram(const Model& model, const completion::Graph& graph, const Ways& ways,
              const Regime& regime)
      : model_(model), graph_(graph), ways_(ways), regime_(regime), variables_(graph.size()) {
    for (int n = 0; n < std::ssize(graph); ++n) {
      // Twins may differ in their pieces, where the layers beside them cut one of them further.
      const int twin = model.ops[n].twin;
      const bool alike = std::ranges::equal(ways[n], ways[twin], [](const Way& a, const Way& b) {
        return a.factor == b.factor && a.top == b.top;
      });
      owners_.push_back(alike ? twin : n);
      if (owners_[n] == n) ChooseAllowed(n);
      for (const int way : Of(n).allowed) {
        AddOffer(n, {ways[n][way].result});
        for (size_t i = 0; i < graph[n].operands.size(); ++i) {
          AddOffer(graph[n].operands[i].node, Wanted(ways[n][way], i));
        }
      }
    }
  }

  absl::StatusOr<std::vector<int>> Solve() {
    for (int n = 0; n < std::ssize(graph_); ++n) {
      if (owners_[n] == n) {
        Of(n).way = problem_.AddVariable(std::vector<double>(Of(n).allowed.size()));
        Of(n).offer = problem_.AddVariable(std::vector<double>(Of(n).offers.size()));
      }
      AddCosts(n);
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<int> values, std::move(problem_).Solve());
    std::vector<int> chosen(graph_.size());
    for (int n = 0; n < std::ssize(graph_); ++n) chosen[n] = Of(n).allowed[values[Of(n).way]];
    return chosen;
  }

 private:
  struct Variables {
    std::vector<int> allowed;
    std::vector<Offer> offers;
    int way = 0;
    int offer = 0;
  };

  Variables& Of(int n) { return variables_[owners_[n]]; }

  // The user's spec comes before the family.
  void ChooseAllowed(int n) {
    std::vector<int>& allowed = Of(n).allowed;
    for (const bool by_family : {true, false}) {
      for (int i = 0; i < std::ssize(ways_[n]); ++i) {
        const Way& way = ways_[n][i];
        if (Obeys(graph_[n], way) && (!by_family || Belongs(regime_.family, model_.ops[n], way))) {
          allowed.push_back(i);
        }
      }
      if (!allowed.empty()) return;
    }
    allowed.push_back(0);
  }

  void AddOffer(int n, const Offer& offer) {
    if (n == Node::kConstant) return;
    std::vector<Offer>& offers = Of(n).offers;
    if (std::ranges::none_of(offers, [&](const Offer& known) { return known.Matches(offer); })) {
      offers.push_back(offer);
    }
  }

  double Scale(int n) const { return model_.ops[n].is_weight ? 1 : regime_.activation_share; }

  double WorkSeconds(int n, const Way& way) const {
    const Op& op = model_.ops[n];
    const double share = way.Share(regime_.ranks) * Scale(n);
    const double result = (way.result.IsWhole() ? Scale(n) : share) * model_.Bytes(n);
    if (op.IsSource()) {
      const double state = op.has_gradient ? regime_.state_factor * result : result;
      return state * regime_.seconds_per_byte +
             (2 * (state - result) + kHoldingPenalty * result) / regime_.memory_bytes_per_second;
    }
    // Between layers that split their features, sequence parallelism will share the rest out.
    if (regime_.family == Regime::Family::kFeatures && !op.IsProduct()) return 0;
    const double bytes = op.kind == Op::Kind::kLookup ? 2 * result : op.moved_bytes * share;
    const double forward = graph_[n].matmul_flops * share / regime_.flops_per_second +
                           bytes / regime_.memory_bytes_per_second;
    const bool counts_memory = op.kept[0] && regime_.family != Regime::Family::kFeatures;
    return (op.has_gradient ? 3 : 1) * forward +
           (counts_memory ? result * regime_.seconds_per_byte : 0);
  }

  double MoveSeconds(int n, const Place& from, bool is_partial, const Place& to) const {
    const std::optional<proto::CollectiveKind> kind = CollectiveBetween(from, is_partial, to);
    if (!kind) return 0;
    const auto ranks = static_cast<double>(regime_.ranks);
    double bytes = model_.Bytes(n) * Scale(n) * (ranks - 1) / ranks;
    if (kind == proto::ALL_REDUCE) bytes *= kAllReducePasses;
    if (kind == proto::ALL_TO_ALL) bytes *= kAllToAllPasses / ranks;
    if (kind == proto::ALL_GATHER && model_.ops[n].is_weight) bytes *= kGatherPenalty;
    // The gradients of weights share buckets.
    const double latency = model_.ops[n].is_weight && is_partial ? 0 : regime_.link_seconds;
    return (latency + bytes / regime_.link_bytes_per_second) * (1 + kDelayPenalty * n);
  }

  // The value's way there, and its gradient's way back, which may stay partial if `from` is.
  double TripSeconds(int n, const Offer& from, bool is_partial, const Offer& to) const {
    const double there = MoveSeconds(n, from.place, is_partial, to.place);
    if (!model_.ops[n].has_gradient || from.has_partial_gradient) return there;
    return there + MoveSeconds(n, to.place, to.has_partial_gradient, from.place);
  }

  void AddCosts(int n) {
    const Variables& own = Of(n);
    const double count = model_.ops[n].count;
    auto way = [&](int value) -> const Way& { return ways_[n][own.allowed[value]]; };
    problem_.AddCosts(own.way, own.offer, [&](int value, int offer) {
      return count *
             (WorkSeconds(n, way(value)) +
              TripSeconds(n, {way(value).result}, way(value).is_partial, own.offers[offer]));
    });
    for (size_t i = 0; i < graph_[n].operands.size(); ++i) {
      const int source = graph_[n].operands[i].node;
      if (source == Node::kConstant) continue;
      const Variables& other = Of(source);
      problem_.AddCosts(other.offer, own.way, [&](int offer, int value) {
        return count * TripSeconds(source, other.offers[offer], false, Wanted(way(value), i));
      });
      const Op& op = model_.ops[n];
      if (op.IsProduct() || op.kind == Op::Kind::kLookup || !IsFloat(graph_[source].type)) continue;
      const double penalty =
          op.kind == Op::Kind::kHandle && regime_.may_steer ? kHandlePenalty : kDefiancePenalty;
      problem_.AddCosts(other.way, own.way, [&](int given, int value) {
        const Place& place = ways_[source][other.allowed[given]].result;
        if (!DefiesCompletion(graph_[n], ways_[n], way(value), i, place)) return 0.0;
        return count * penalty * MoveSeconds(source, place, false, {});
      });
    }
  }

  const Model& model_;
  const completion::Graph& graph_;
  const Ways& ways_;
  const Regime& regime_;
  // The node whose variables a node uses.
  std::vector<int> owners_;
  std::vector<Variables> variables_;
  PairwiseProblem problem_;
};

}  // namespace

absl::StatusOr<std::vector<int>> SolveAxis(const Model& model, const completion::Graph& along,
                                           const Ways& ways, const Regime& regime) {
  return AxisProgram(model, along, ways, regime).Solve();
}

}  // namespace apcc::search
