// Copies a rank's program into the public structs, which hold no type of Protobuf's.
#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "api/dl_tensors.h"
#include "api/plan_data.h"
#include "ir/plan/names.h"

namespace apcc::api {
namespace {

template <typename List, typename Function>
auto Each(const List& list, Function function) {
  std::vector<decltype(function(*list.begin()))> converted;
  converted.reserve(list.size());
  for (const auto& each : list) converted.push_back(function(each));
  return converted;
}

std::string NameOf(proto::Reduction kind) {
  return absl::AsciiStrToLower(proto::Reduction_Name(kind));
}

std::string FunctionName(proto::ScalarFunction function) {
  return absl::AsciiStrToLower(proto::ScalarFunction_Name(function));
}

std::vector<Range> RangesOf(const std::vector<Run>& runs) {
  return Each(runs, [](const Run& run) { return Range{run.start, run.length}; });
}

op::Fused::Node NodeOf(const plan::Expression::Node& node) {
  using Kind = plan::Expression::Node::Kind;
  std::string kind = node.kind == Kind::kInput ? "input" : "constant";
  if (node.kind == Kind::kFunction) kind = FunctionName(node.function);
  if (node.kind == Kind::kRowReduction) kind = "row_" + NameOf(node.reduction);
  return {kind,       ToDataType(node.type), node.arguments,
          node.input, node.float_constant,   node.int_constant};
}

op::Fused::Store StoreOf(const plan::Expression::Store& store) {
  return {store.node, store.accumulate ? NameOf(*store.accumulate) : "", store.per_row};
}

op::Window::Axis AxisOf(const WindowAxis& a) {
  return {a.image, a.windows, a.size, a.stride, a.dilation, a.pad};
}

op::Collective::Move MoveOf(const plan::Collective::Move& move) {
  auto message = [](const Message& m) {
    return op::Collective::Message{m.peer, m.offset, m.count};
  };
  return {Each(move.sends, message), Each(move.receives, message)};
}

Operation OperationOf(const plan::Instruction& instruction, int64_t rank) {
  const std::string name = plan::OperationName(instruction, rank);
  const absl::Overload convert{
      [](const plan::Wait& o) { return op::Wait{o.event, o.lag}; },
      [](const plan::Load& o) { return op::Load{o.tensor, o.on_this_rank}; },
      [](const plan::Fused& o) {
        return op::Fused{Each(o.expression->nodes, NodeOf), Each(o.expression->stores, StoreOf),
                         o.row_rank};
      },
      [](const plan::MatMul& o) { return op::MatMul{o.relu}; },
      [](const plan::TopK& o) { return op::TopK{o.smallest}; },
      [&](const plan::Window& o) { return op::Window{name, Each(o.axes, AxisOf)}; },
      [](const plan::Attention& o) {
        return op::Attention{o.scale,
                             o.biases,
                             o.masks,
                             Each(o.comparisons, FunctionName),
                             o.hidden,
                             o.hidden_replaces,
                             o.zero_if_all_hidden,
                             o.dropout,
                             o.gradients,
                             o.causal,
                             o.window};
      },
      [](const plan::Scan& o) { return op::Scan{o.reverse, o.exclusive}; },
      [](const plan::Iota& o) { return op::Iota{RangesOf(o.values), o.from_microbatch}; },
      [&](const plan::Reblock& o) {
        return op::Reblock{
            name,
            {o.shard_shape.begin(), o.shard_shape.end()},
            Each(o.blocks, [](const Region& block) { return Each(block, RangesOf); })};
      },
      [](const plan::Collective& o) {
        return op::Collective{plan::CollectiveName(o.kind), o.channel, NameOf(o.reduction), o.group,
                              Each(o.moves, MoveOf)};
      },
      [](const plan::Custom& o) { return op::Custom{o.name}; },
      [&](const auto& lookup) {
        return op::Lookup{name, lookup.rows.total, RangesOf(lookup.rows.held)};
      }};
  return std::visit<Operation>(convert, instruction.operation);
}

View ViewOf(const plan::View& view) {
  return {view.buffer,
          ToDataType(view.type),
          view.offset,
          {view.shape.begin(), view.shape.end()},
          {view.strides.begin(), view.strides.end()}};
}

Buffer BufferOf(const plan::Buffer& b) {
  return {b.name, ToDataType(b.type), b.offset, b.bytes, b.slots, b.tensor};
}

}  // namespace

absl::StatusOr<RankProgram> Plan::ProgramOf(int64_t rank) const {
  ABSL_ASSIGN_OR_RETURN(const plan::RankProgram own, data_->plan.Specialize(rank));
  auto instruction = [&](const plan::Instruction& i) {
    return Instruction{OperationOf(i, rank),    i.name,  i.module, i.stream, Each(i.inputs, ViewOf),
                       Each(i.outputs, ViewOf), i.signal};
  };
  auto section = [&](const plan::Section& s) {
    return Section{s.name, Each(s.instructions, instruction)};
  };
  auto call = [](const plan::Call& c) { return Call{c.section, c.microbatch, c.slot}; };
  return RankProgram{rank,
                     own.streams,
                     own.events,
                     own.arena_bytes,
                     Each(own.buffers, BufferOf),
                     Each(own.startup, instruction),
                     Each(own.sections, section),
                     Each(own.schedule, call)};
}

}  // namespace apcc::api
