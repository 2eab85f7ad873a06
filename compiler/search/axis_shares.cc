#include "compiler/search/axis_shares.h"

#include <algorithm>
#include <optional>

#include "compiler/search/given_specs.h"

namespace apcc::search {
namespace {

using completion::Node;
using completion::NodeLayouts;

double ShareOf(const DimLayout& layout) {
  if (layout.IsWhole() || layout.size() == 0) return 1;
  return static_cast<double>(layout.LocalSize({0})) / static_cast<double>(layout.size());
}

double ShareOf(const Sharding& layout) {
  double share = 1;
  for (const DimLayout& dim : layout.dims) share *= ShareOf(dim);
  return share;
}

class Reader {
 public:
  Reader(const Model& model, const std::vector<NodeLayouts>& layouts, AxisLayout& result)
      : model_(model),
        layouts_(layouts),
        result_(result),
        uses_(layouts.size()),
        gathered_(layouts.size()) {}

  void Read() {
    result_.ops.resize(layouts_.size());
    // Users first, since what they want decides how a value travels.
    for (int n = static_cast<int>(layouts_.size()); n-- > 0;) {
      const Node& node = model_.graph[n];
      Assignment assignment(node.rule);
      for (size_t i = 0; i < node.operands.size(); ++i) {
        assignment.Adopt(node.rule.operands[i], layouts_[n].operands[i].dims);
      }
      assignment.Adopt(node.rule.result, layouts_[n].result.dims);
      ReadShares(n, assignment);
      const bool is_free = node.free_sum && !assignment.factor(*node.free_sum).IsWhole();
      ReadTransfers(n, !is_free && !assignment.Result(layouts_[n].result.mesh).partial.empty());
      const int viewed = node.operands.empty() ? Node::kConstant : node.operands[0].node;
      if (model_.ops[n].kind <= Op::Kind::kView && viewed != Node::kConstant) {
        gathered_[viewed] = std::max(gathered_[viewed], result_.ops[n].kept);
      }
    }
  }

 private:
  struct Use {
    Place place;
    double share = 1;
    bool has_partial_gradient = false;
  };

  void ReadShares(int n, const Assignment& assignment) {
    const Node& node = model_.graph[n];
    AxisLayout::OpShare& op = result_.ops[n];
    for (int f = 0; f < std::ssize(node.rule.sizes); ++f) {
      if (assignment.factor(f).IsWhole()) continue;
      const double share = op.factors.emplace_back(f, ShareOf(assignment.factor(f))).second;
      op.work = node.rule.kinds[f] == FactorKind::kWindow ? share : op.work * share;
    }
    const Sharding& given = layouts_[n].scattered ? *layouts_[n].scattered : layouts_[n].result;
    op.place = PlaceOf(given);
    op.result = ShareOf(layouts_[n].result);
    op.kept = std::max(gathered_[n], ShareOf(given));
    // A weight that is only viewed or cast passes its gradient on unreduced.
    const bool passes_partial = model_.ops[n].is_weight && op.place.IsWhole() &&
                                std::ranges::any_of(uses_[n], [](const Use& use) {
                                  return use.has_partial_gradient || !use.place.IsWhole();
                                });
    op.reduces_gradient = passes_partial && model_.ops[n].has_gradient;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Place place = op.operands.emplace_back(PlaceOf(layouts_[n].operands[i]));
      if (node.operands[i].node == Node::kConstant) continue;
      const bool is_partial = place.IsWhole() && (assignment.ways() > 1 || passes_partial);
      std::vector<Use>& uses = uses_[node.operands[i].node];
      const auto known =
          std::ranges::find_if(uses, [&](const Use& use) { return use.place.SameAs(place); });
      if (known == uses.end()) {
        uses.push_back({place, ShareOf(layouts_[n].operands[i]), is_partial});
      } else {
        known->has_partial_gradient |= is_partial;
      }
    }
  }

  void ReadTransfers(int n, bool is_partial) {
    AxisLayout::OpShare& op = result_.ops[n];
    const bool has_gradient = model_.ops[n].has_gradient && !op.reduces_gradient;
    auto add = [&](const Place& from, bool partial, const Place& to, bool is_backward) {
      const std::optional<proto::CollectiveKind> kind = CollectiveBetween(from, partial, to);
      if (kind && (!is_backward || has_gradient))
        result_.transfers.push_back({n, *kind, is_backward});
    };
    Place base = op.place;
    if (is_partial) {
      if (base.IsWhole() && uses_[n].size() == 1) base = uses_[n][0].place;
      add({}, true, base, /*is_backward=*/false);
      add(base, false, {}, /*is_backward=*/true);
    }
    for (const Use& use : uses_[n]) {
      add(base, false, use.place, /*is_backward=*/false);
      add(use.place, use.has_partial_gradient, base, /*is_backward=*/true);
      if (!result_.strategy.sequence_parallel) {
        op.kept = std::max(op.kept, use.share);
      } else if (use.place.IsWhole() && !model_.ops[n].is_weight) {
        // The backward pass gathers it again.
        add(base, false, use.place, /*is_backward=*/true);
      }
    }
  }

  const Model& model_;
  const std::vector<NodeLayouts>& layouts_;
  AxisLayout& result_;
  std::vector<std::vector<Use>> uses_;
  // The largest share in which a view of the value is kept.
  std::vector<double> gathered_;
};

}  // namespace

void ReadSharesAndTransfers(const Model& model, const std::vector<NodeLayouts>& layouts,
                            AxisLayout& result) {
  Reader(model, layouts, result).Read();
}

}  // namespace apcc::search
