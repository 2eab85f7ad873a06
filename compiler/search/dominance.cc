#include "compiler/search/dominance.h"

#include <algorithm>
#include <array>
#include <utility>

#include "proto/job.pb.h"

namespace apcc::search {
namespace {

// A layout with more annotations has to be better by this share in some respect.
constexpr double kWorthKeeping = 0.05;

// What a layout leaves a rank to do, to hold and to send. Less is better in each.
using Burdens = std::array<double, 8>;

Burdens BurdensOf(const Model& model, const AxisLayout& layout) {
  Burdens burdens{};
  auto& [flops, streamed, kept, parameters, reduced, sent, calls, uses_batch] = burdens;
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    const Op& op = model.ops[n];
    const AxisLayout::OpShare& share = layout.ops[n];
    const double bytes = op.count * model.Bytes(n);
    flops += op.count * model.graph[n].matmul_flops * share.work;
    streamed += op.kind == Op::Kind::kLookup ? bytes * share.result
                                             : op.count * op.moved_bytes * share.work;
    if (op.kept[proto::RECOMPUTE_SELECTIVE]) kept += bytes * share.kept;
    if (op.kind != Op::Kind::kParameter) continue;
    parameters += bytes * share.result;
    if (share.reduces_gradient) reduced += bytes;
  }
  // Reducing some vectors is nothing beside holding the matrices.
  reduced += kWorthKeeping * parameters;
  for (const AxisLayout::Transfer& transfer : layout.transfers) {
    const double passes = transfer.kind == proto::ALL_REDUCE ? 2 : 1;
    const double part =
        transfer.kind == proto::ALL_TO_ALL ? 1 / static_cast<double>(layout.ranks) : 1;
    sent += model.ops[transfer.node].count * model.Bytes(transfer.node) * passes * part;
    calls += model.ops[transfer.node].count;
  }
  sent += kWorthKeeping * kept;
  calls += static_cast<double>(model.stretches.size());
  uses_batch = layout.splits_batch ? 1 : 0;
  return burdens;
}

}  // namespace

void DropDominated(const Model& model, std::vector<const AxisLayout*>& layouts) {
  std::vector<std::pair<const AxisLayout*, Burdens>> front;
  auto covers = [](const Burdens& a, const Burdens& b) {
    return std::ranges::equal(a, b,
                              [](double x, double y) { return x <= (1 + kWorthKeeping) * y; });
  };
  for (const AxisLayout* layout : layouts) {
    const Burdens burdens = BurdensOf(model, *layout);
    if (std::ranges::any_of(front, [&](const auto& each) { return covers(each.second, burdens); }))
      continue;
    std::erase_if(front, [&](const auto& each) { return covers(burdens, each.second); });
    front.emplace_back(layout, burdens);
  }
  layouts.clear();
  for (const auto& [layout, burdens] : front) layouts.push_back(layout);
}

}  // namespace apcc::search
