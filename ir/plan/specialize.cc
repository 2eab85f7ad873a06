// Turns a stage's program, written against mesh coordinates, into one rank's.
#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "ir/layout/layout_proto.h"
#include "ir/plan/exchange.h"
#include "ir/plan/local_window.h"
#include "ir/plan/plan_tables.h"

namespace apcc::plan {
namespace {

Attention AttentionOf(const proto::Attention& message) {
  Attention attention{.scale = message.scale(),
                      .biases = message.biases(),
                      .masks = message.masks(),
                      .hidden = message.hidden(),
                      .hidden_replaces = message.hidden_replaces(),
                      .zero_if_all_hidden = message.zero_if_all_hidden(),
                      .dropout = message.dropout(),
                      .gradients = {message.gradients().begin(), message.gradients().end()},
                      .causal = message.causal(),
                      .window = message.window()};
  for (int i = 0; i < message.comparisons_size(); ++i) {
    attention.comparisons.push_back(message.comparisons(i));
  }
  return attention;
}

class Specializer {
 public:
  Specializer(const PlanTables& tables, int64_t rank) : tables_(tables), rank_(rank) {
    for (const PlanTables::Extent& extent : tables.extents) {
      const Mesh& mesh = tables.meshes[extent.mesh];
      extents_.push_back(mesh.Contains(rank) ? extent.factor.Chunk(At(mesh)).length : 0);
    }
  }

  RankProgram Build() && {
    program_.rank = rank_;
    program_.stage = tables_.stage_of_rank[rank_];
    const proto::Stage& stage = tables_.message.stages(program_.stage);
    program_.streams = std::max(stage.streams(), 1);
    program_.arena_bytes = stage.arena_bytes();
    for (const proto::Buffer& buffer : stage.buffers()) {
      program_.buffers.push_back({std::string(buffer.name()), buffer.type(), buffer.offset(),
                                  buffer.bytes(), std::max(buffer.slots(), 1)});
      if (buffer.has_tensor()) program_.buffers.back().tensor = buffer.tensor();
    }
    program_.startup = Instructions(stage.startup());
    for (const proto::Section& section : stage.sections()) {
      program_.sections.push_back({absl::AsciiStrToLower(proto::Section::Kind_Name(section.kind())),
                                   Instructions(section.instructions()), section.mesh()});
    }
    for (const proto::Call& call : stage.schedule()) {
      program_.schedule.push_back({call.section(), call.microbatch(), call.slot()});
    }
    return std::move(program_);
  }

 private:
  using Dims = std::vector<DimLayout>;

  Coordinates At(const Mesh& mesh) const { return mesh.CoordinatesOf(rank_); }

  int64_t Evaluate(const proto::Size& size) const {
    int64_t value = size.scale();
    for (int extent : size.extents()) value *= extents_[extent];
    return value;
  }

  View ViewOf(const proto::View& message) const {
    View view{.buffer = message.buffer(), .type = program_.buffers[message.buffer()].type};
    for (const proto::Size& term : message.offset()) view.offset += Evaluate(term);
    for (const proto::Size& size : message.shape()) view.shape.push_back(Evaluate(size));
    for (const proto::Size& size : message.strides()) view.strides.push_back(Evaluate(size));
    return view;
  }

  int NoteEvent(int event) {
    program_.events = std::max(program_.events, event + 1);
    return event;
  }

  TableRows RowsOf(int index) const {
    const Sharding& sharding = tables_.shardings[index];
    return {sharding.dims[0].size(), sharding.dims[0].Runs(At(sharding.mesh))};
  }

  Load LoadOf(const proto::Load& load) const {
    const Mesh& mesh = tables_.shardings[tables_.message.tensors(load.tensor()).sharding()].mesh;
    return {load.tensor(), IndexAlong(At(mesh), *AxesFromProto(load.first_along(), mesh)) == 0};
  }

  Reblock MakeReblock(const proto::Reblock& message) const {
    const Sharding& own = tables_.shardings[message.own()];
    const Sharding& other = tables_.shardings[message.other()];
    Reblock reblock{.shard_shape = own.LocalShape(At(own.mesh))};
    if (message.kind() == proto::Reblock::SLICE) {
      reblock.kind = Reblock::Kind::kSlice;
      Region block =
          LocalOverlap(ShardRegion(own, At(own.mesh)), ShardRegion(other, At(other.mesh)));
      if (RegionElements(block) > 0) reblock.blocks.push_back(std::move(block));
      return reblock;
    }
    reblock.kind =
        message.kind() == proto::Reblock::SPLIT ? Reblock::Kind::kSplit : Reblock::Kind::kConcat;
    for (Block& block : Blocks(own, other, rank_)) {
      reblock.blocks.push_back(std::move(block.region));
    }
    return reblock;
  }

  // A split or a concat has a block for each rank of a group, and a model's layers repeat them.
  const Reblock& ReblockOf(const proto::Reblock& message) {
    const auto [entry, is_new] =
        reblocks_.try_emplace({message.kind(), message.own(), message.other()});
    if (is_new) entry->second = MakeReblock(message);
    return entry->second;
  }

  // Virtual stages have the same layouts on other meshes of the same ranks.
  const MessageList& BlocksOfGroup(const Sharding& whole, const Sharding& parts,
                                   const Collective& collective) {
    const auto [entry, is_new] = group_blocks_.try_emplace(
        {whole.dims, parts.dims, collective.axes, At(whole.mesh), collective.group});
    if (is_new) entry->second = GroupMessages(whole, parts, rank_, collective.group);
    return entry->second;
  }

  // Finding a move's messages visits every shard, and a model's layers repeat the same moves.
  const Collective::Move& MoveOf(const proto::Collective::Move& message,
                                 const Collective& collective) {
    const auto [entry, is_new] = moves_.try_emplace(
        {collective.kind, message.from(), message.to(), message.shift(), collective.axes},
        Collective::Move{message.from(), message.to(), message.shift()});
    Collective::Move& move = entry->second;
    if (!is_new) return move;
    const Sharding& from = tables_.shardings[move.from];
    const Sharding& to = tables_.shardings[move.to];
    if (collective.kind == proto::ALL_GATHER) {
      move.receives = BlocksOfGroup(to, from, collective);
    } else if (collective.kind == proto::REDUCE_SCATTER) {
      move.sends = BlocksOfGroup(from, to, collective);
    } else if (move.shift != 0) {
      const Coordinates at = At(from.mesh);
      const int64_t count = ElementCount(from.LocalShape(at));
      if (count == 0) return move;
      auto whole_shard = [&](int64_t places) {
        return std::vector<Message>{{RankLater(from.mesh, at, collective.axes, places), 0, count}};
      };
      move.sends = whole_shard(-int64_t{move.shift});
      move.receives = whole_shard(move.shift);
    } else if (IsExchange(collective.kind)) {
      move.sends = ExchangeSends(from, to, rank_);
      move.receives = ExchangeReceives(from, to, rank_);
    }
    return move;
  }

  Collective CollectiveOf(const proto::Collective& message) {
    Collective collective{.kind = message.kind(),
                          .channel = message.channel(),
                          .reduction = message.reduction() == proto::MAX ? proto::MAX : proto::SUM,
                          .mesh = tables_.message.shardings(message.moves(0).from()).mesh()};
    const Mesh& mesh = tables_.meshes[collective.mesh];
    collective.axes = *AxesFromProto(message.axes(), mesh);
    if (!IsExchange(collective.kind)) collective.group = mesh.Group(rank_, collective.axes);
    for (const proto::Collective::Move& move : message.moves()) {
      collective.moves.push_back(MoveOf(move, collective));
    }
    return collective;
  }

  Operation OperationOf(const proto::Instruction& message) {
    switch (message.kind_case()) {
      case proto::Instruction::kWait:
        return Wait{NoteEvent(message.wait().event()), message.wait().lag()};
      case proto::Instruction::kLoad:
        return LoadOf(message.load());
      case proto::Instruction::kFused:
        return Fused{tables_.expressions[message.fused().expression()], message.fused().row_rank()};
      case proto::Instruction::kMatmul:
        return MatMul{message.matmul().relu()};
      case proto::Instruction::kGather:
        return Gather{RowsOf(message.gather().rows())};
      case proto::Instruction::kScatterAdd:
        return ScatterAdd{RowsOf(message.scatter_add().rows())};
      case proto::Instruction::kScatterMax:
        return ScatterMax{RowsOf(message.scatter_max().rows())};
      case proto::Instruction::kRoutedMatmul:
        return RoutedMatMul{RowsOf(message.routed_matmul().rows())};
      case proto::Instruction::kRoutedOuter:
        return RoutedOuter{RowsOf(message.routed_outer().rows())};
      case proto::Instruction::kTopK:
        return TopK{message.top_k().smallest()};
      case proto::Instruction::kCustom:
        return Custom{std::string(message.custom().name()),
                      std::string(message.custom().equation()), message.custom().flops()};
      case proto::Instruction::kWindow: {
        const Mesh& mesh = tables_.meshes[message.window().mesh()];
        return LocalWindow(message.window(), mesh, At(mesh));
      }
      case proto::Instruction::kAttention:
        return AttentionOf(message.attention());
      case proto::Instruction::kScan:
        return Scan{message.scan().reverse(), message.scan().exclusive()};
      case proto::Instruction::kIota:
        return Iota{RowsOf(message.iota().sharding()).held, message.iota().from_microbatch()};
      case proto::Instruction::kReblock:
        return ReblockOf(message.reblock());
      case proto::Instruction::kCollective:
        return CollectiveOf(message.collective());
      case proto::Instruction::KIND_NOT_SET:
        break;
    }
    LOG(FATAL) << "CheckStage admits no instruction without a kind";
  }

  std::vector<Instruction> Instructions(
      const google::protobuf::RepeatedPtrField<proto::Instruction>& messages) {
    std::vector<Instruction> instructions;
    instructions.reserve(messages.size());
    for (const proto::Instruction& message : messages) {
      Instruction instruction{OperationOf(message), message.stream()};
      for (const proto::View& view : message.inputs()) instruction.inputs.push_back(ViewOf(view));
      for (const proto::View& view : message.outputs()) instruction.outputs.push_back(ViewOf(view));
      if (message.has_signal()) instruction.signal = NoteEvent(message.signal());
      instruction.recomputed = message.recomputed();
      if (!tables_.message.origins().empty()) {
        instruction.name = tables_.message.origins(message.origin()).name();
        instruction.module = tables_.message.origins(message.origin()).module();
      }
      instructions.push_back(std::move(instruction));
    }
    return instructions;
  }

  const PlanTables& tables_;
  int64_t rank_;
  std::vector<int64_t> extents_;
  std::map<std::tuple<proto::Reblock::Kind, int, int>, Reblock> reblocks_;
  std::map<std::tuple<proto::CollectiveKind, int, int, int, Axes>, Collective::Move> moves_;
  absl::flat_hash_map<std::tuple<Dims, Dims, Axes, Coordinates, std::vector<int64_t>>, MessageList>
      group_blocks_;
  RankProgram program_;
};

}  // namespace

RankProgram SpecializeStage(const PlanTables& tables, int64_t rank) {
  return Specializer(tables, rank).Build();
}

}  // namespace apcc::plan
