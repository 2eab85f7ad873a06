// A collective on one rank: its views are its shards, and its layouts suit its kind and its group.
#include "absl/status/status_macros.h"
#include "ir/plan/axis_parts.h"
#include "ir/plan/exchange.h"
#include "ir/plan/view_rules.h"

namespace apcc::plan {
namespace {

// The blocks of the group's ranks must make up `whole`, and this rank's must be `part`.
absl::Status VerifyBlocks(const ViewRules& views, const MessageList& blocks, const View& part,
                          const View& whole) {
  const BlockTotals::OfMessages totals = views.totals.Of(blocks);
  if (totals.own_elements != ElementCount(part.shape)) {
    return views.BadView(part, "is not a part of the shard in ",
                         BufferName(views.program, whole.buffer));
  }
  if (totals.two_start_together) {
    return views.BadView(whole, "has a block that belongs to two ranks of the group");
  }
  if (totals.elements == ElementCount(whole.shape)) return absl::OkStatus();
  return views.BadView(whole, "has only ", totals.elements, " elements in the shards of the group");
}

absl::Status VerifyMove(const ViewRules& views, const Collective& collective, size_t index) {
  const Collective::Move& move = collective.moves[index];
  const View& input = views.in[index];
  const View& output = views.out[index];
  ABSL_RETURN_IF_ERROR(views.ExpectShard(input, input.type, move.from));
  ABSL_RETURN_IF_ERROR(views.ExpectShard(output, input.type, move.to));
  const Sharding& from = views.plan.shardings()[move.from];
  const Sharding& to = views.plan.shardings()[move.to];
  const bool gathers = collective.kind == proto::ALL_GATHER;
  if (AnyOverlap((gathers ? to : from).SplitAxes(), collective.axes)) {
    return views.BadView(gathers ? output : input,
                         "is a different shard on each rank of the group");
  }
  if (gathers) return VerifyBlocks(views, move.receives, input, output);
  if (collective.kind == proto::REDUCE_SCATTER) {
    return VerifyBlocks(views, move.sends, output, input);
  }
  if (from.dims != to.dims) return views.BadView(output, "should be the same shard as its input");
  if (collective.kind == proto::BROADCAST && input != output) {
    return views.BadView(output, "should be the same view as its input");
  }
  return absl::OkStatus();
}

// A reduction removes exactly its group's axes from the partial ones, and nothing else removes any.
absl::Status VerifyPartials(const Plan& plan, const Collective& collective,
                            const Collective::Move& move) {
  const Sharding& from = plan.shardings()[move.from];
  const Sharding& to = plan.shardings()[move.to];
  if (collective.kind != proto::ALL_REDUCE && collective.kind != proto::REDUCE_SCATTER) {
    if (from.partial == to.partial && from.reduction == to.reduction) return absl::OkStatus();
    return Violation("it reduces nothing, but changes a tensor's partial axes");
  }
  if (AnyOverlap(to.partial, collective.axes) ||
      !SameAxes(from.mesh, Concatenated(to.partial, collective.axes), from.partial)) {
    return Violation("its axes are not the partial axes that it removes");
  }
  if (!collective.axes.empty() && (collective.reduction != from.reduction ||
                                   (!to.partial.empty() && to.reduction != from.reduction))) {
    return Violation("its reduction is not the one that the partial tensor awaits");
  }
  return absl::OkStatus();
}

// Both ends of a message must count the same elements.
absl::Status VerifyShift(const Sharding& from, const Sharding& to, const Axes& axes) {
  if (from != to) return Violation("it shifts between different layouts");
  for (const DimLayout& dim : from.dims) {
    for (const Factor& factor : dim.factors()) {
      if (AnyOverlap(factor.axes, axes) && !factor.IsEven()) {
        return Violation("it shifts shards of different sizes");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyExchange(const ViewRules& views, const Collective& collective) {
  const Collective::Move& move = collective.moves[0];
  const Sharding& from = views.plan.shardings()[move.from];
  const Sharding& to = views.plan.shardings()[move.to];
  const bool sends = from.mesh.Contains(views.program.rank);
  const bool receives = to.mesh.Contains(views.program.rank);
  ABSL_RETURN_IF_ERROR(views.ExpectViews(sends ? 1 : 0, receives ? 1 : 0));
  const ElementType type = sends ? views.in[0].type : views.out[0].type;
  if (sends) ABSL_RETURN_IF_ERROR(views.ExpectShard(views.in[0], type, move.from));
  if (receives) ABSL_RETURN_IF_ERROR(views.ExpectShard(views.out[0], type, move.to));
  if (move.shift != 0) return VerifyShift(from, to, collective.axes);
  if (!from.partial.empty() || !to.partial.empty()) {
    return Violation("it exchanges a partial tensor");
  }
  if (collective.kind == proto::SEND_RECV) return absl::OkStatus();
  const ExchangePattern pattern(from, to);
  if (pattern.kind() != collective.kind) {
    return Violation("its layouts make it ", CollectiveName(pattern.kind()));
  }
  return SameAxes(from.mesh, pattern.axes(), collective.axes)
             ? absl::OkStatus()
             : Violation("its axes are not those along which its data moves");
}

}  // namespace

absl::Status VerifyCollective(const ViewRules& views, const Collective& collective) {
  if (IsExchange(collective.kind)) return VerifyExchange(views, collective);
  ABSL_RETURN_IF_ERROR(views.ExpectViews(collective.moves.size(), collective.moves.size()));
  for (size_t i = 0; i < collective.moves.size(); ++i) {
    ABSL_RETURN_IF_ERROR(VerifyMove(views, collective, i));
    ABSL_RETURN_IF_ERROR(VerifyPartials(views.plan, collective, collective.moves[i]));
  }
  return absl::OkStatus();
}

}  // namespace apcc::plan
