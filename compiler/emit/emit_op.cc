#include "compiler/emit/emit_op.h"

#include "absl/log/check.h"
#include "compiler/emit/emit_fused.h"
#include "ir/layout/layout_proto.h"
#include "llvm/ADT/TypeSwitch.h"

namespace apcc {
namespace {

// The local shape of `value`, with the dimensions between consecutive `boundaries` merged.
Loops Merged(Value value, ArrayRef<int64_t> boundaries) {
  const absl::Span<const DimLayout> dims = ShardingOf(value).dims;
  Loops shape;
  int64_t start = 0;
  for (int64_t end : boundaries) {
    shape.push_back(LocalSize::Of(dims.subspan(start, end - start)));
    start = end;
  }
  shape.push_back(LocalSize::Of(dims.subspan(start)));
  return shape;
}

struct LookupShapes {
  Loops table;
  Loops indices;
  Loops picks;
};

LookupShapes DescribeLookup(Value table, Value indices, Value picks, int64_t axis, int64_t batch,
                            PlanTables& tables, proto::Lookup& lookup) {
  const Sharding& layout = ShardingOf(table);
  lookup.set_rows(tables.Intern(Sharding{layout.mesh, {layout.dims[axis]}}));
  return {Merged(table, {batch, axis, axis + 1}), Merged(indices, {batch}),
          Merged(picks, {batch, axis, axis + RankOf(indices) - batch})};
}

void Emit(GatherOp op, const InstructionWriter& w) {
  const LookupShapes shapes =
      DescribeLookup(op.getTable(), op.getIndices(), op, op.getAxis(), op.getBatch(), w.tables,
                     *w.instruction.mutable_gather());
  w.Read(op.getTable(), shapes.table);
  w.Read(op.getIndices(), shapes.indices);
  w.Write(op, shapes.picks);
}

void Emit(ScatterAddOp op, const InstructionWriter& w) {
  const LookupShapes shapes =
      DescribeLookup(op, op.getIndices(), op.getPicks(), op.getAxis(), op.getBatch(), w.tables,
                     *w.instruction.mutable_scatter_add());
  w.Read(op.getPicks(), shapes.picks);
  w.Read(op.getIndices(), shapes.indices);
  if (op.getBase()) w.Read(op.getBase(), shapes.table);
  w.Write(op, shapes.table);
}

void Emit(EinsumOp op, const InstructionWriter& w) {
  const auto views = FindMatmulViews(op);
  if (!views) CHECK(false) << "an einsum's operands do not suit a matmul";
  w.instruction.mutable_matmul();
  const std::array<Value, 3> values = {op.getLhs(), op.getRhs(), op.getResult()};
  for (auto [i, value, view] : llvm::enumerate(values, *views)) {
    w.Fill(i < 2 ? *w.instruction.add_inputs() : *w.instruction.add_outputs(), value,
           ViewOf(value).offset, view.shape, view.strides);
  }
}

void Emit(ScanOp op, const InstructionWriter& w) {
  w.instruction.mutable_scan()->set_reverse(op.getReverse());
  w.instruction.mutable_scan()->set_exclusive(op.getExclusive());
  const Loops shape = Merged(op, {op.getDim(), op.getDim() + 1});
  w.Read(op.getInput(), shape);
  w.Write(op, shape);
}

void Emit(IotaOp op, const InstructionWriter& w) {
  w.instruction.mutable_iota()->set_sharding(w.tables.Intern(ShardingOf(op)));
  w.Write(op);
}

void Emit(ReblockOp op, const InstructionWriter& w) {
  proto::Reblock& reblock = *w.instruction.mutable_reblock();
  proto::Reblock::Kind kind = proto::Reblock::KIND_UNSPECIFIED;
  CHECK(proto::Reblock::Kind_Parse(op.getKind().upper(), &kind));
  reblock.set_kind(kind);
  reblock.set_own(w.tables.Intern(ShardingOf(op.getInput())));
  reblock.set_other(w.tables.Intern(op.getOther().getSharding()));
  w.Read(op.getInput());
  w.Write(op);
}

void Emit(CollectiveOp op, const InstructionWriter& w) {
  proto::Collective& collective = *w.instruction.mutable_collective();
  collective.set_kind(op.getKind());
  collective.set_channel(static_cast<int>(op.getChannel().value_or(0)));
  *collective.mutable_axes() = ToProto(op.getAxes());
  if (!op.getFrom(0).partial.empty()) collective.set_reduction(op.getFrom(0).reduction);
  for (unsigned i = 0; i < op.getMoveCount(); ++i) {
    proto::Collective::Move& move = *collective.add_moves();
    move.set_from(w.tables.Intern(op.getFrom(i)));
    move.set_to(w.tables.Intern(op.getTo(i)));
  }
  for (Value input : op.getInputs()) {
    w.Read(input);
    if (op.getKind() == proto::BROADCAST) w.Write(input);
  }
  for (Value output : op.getOutputs()) w.Write(output);
}

void Emit(WaitOp op, const InstructionWriter& w) {
  w.instruction.mutable_wait()->set_event(static_cast<int>(op.getEvent()));
}

void Emit(FusionOp op, const InstructionWriter& w) { EmitFusion(op, w); }

}  // namespace

proto::Instruction& AddInstruction(Operation* op, PlanTables& tables, Instructions& instructions) {
  proto::Instruction& instruction = *instructions.Add();
  const SourceName source = SourceNameOf(op->getLoc());
  instruction.set_origin(tables.InternOrigin(source.name, source.module));
  instruction.set_stream(StreamOf(op));
  return instruction;
}

void EmitOp(Operation* op, PlanTables& tables, const Storage& storage, Instructions& instructions) {
  auto next = [&] {
    return InstructionWriter{tables, storage, AddInstruction(op, tables, instructions)};
  };
  llvm::TypeSwitch<Operation*>(op)
      .Case<FusionOp, EinsumOp, GatherOp, ScatterAddOp, ScanOp, IotaOp, ReblockOp, CollectiveOp,
            WaitOp>([&](auto typed) { Emit(typed, next()); })
      .Case([&](ConcatOp concat) {
        for (auto [i, piece] : llvm::enumerate(concat.getInputs())) {
          EmitCopy(piece, concat, ConcatTarget(concat, i), next());
        }
      })
      .Case([&](AssignOp assign) {
        if (storage.AccessesOf(op).writes.empty()) return;
        EmitCopy(assign.getValue(), assign.getState(), ViewOf(assign.getState()), next());
      })
      .Default([&](Operation*) {
        CHECK(storage.AccessesOf(op).writes.empty())
            << op->getName().getStringRef().str() << " has no instruction";
      });
  if (const std::optional<int> event = SignalOf(op)) instructions.rbegin()->set_signal(*event);
}

}  // namespace apcc
