#include "compiler/emit/emit_op.h"

#include "absl/log/check.h"
#include "compiler/emit/emit_attention.h"
#include "compiler/emit/emit_fused.h"
#include "ir/layout/layout_proto.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/support/recomputed.h"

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

void DescribeRows(Value table, int64_t axis, PlanTables& tables, proto::Lookup& lookup) {
  const Sharding& layout = ShardingOf(table);
  lookup.set_rows(tables.Intern(Sharding{layout.mesh, {layout.dims[axis]}}));
}

LookupShapes DescribeLookup(Value table, Value indices, Value picks, int64_t axis, int64_t batch,
                            PlanTables& tables, proto::Lookup& lookup) {
  DescribeRows(table, axis, tables, lookup);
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

template <typename Scatter>
void EmitScatter(Scatter op, Value base, proto::Lookup& lookup, const InstructionWriter& w) {
  const LookupShapes shapes = DescribeLookup(op, op.getIndices(), op.getPicks(), op.getAxis(),
                                             op.getBatch(), w.tables, lookup);
  w.Read(op.getPicks(), shapes.picks);
  w.Read(op.getIndices(), shapes.indices);
  if (base) w.Read(base, shapes.table);
  w.Write(op, shapes.table);
}

void Emit(ScatterAddOp op, const InstructionWriter& w) {
  EmitScatter(op, op.getBase(), *w.instruction.mutable_scatter_add(), w);
}

void Emit(ScatterMaxOp op, const InstructionWriter& w) {
  EmitScatter(op, nullptr, *w.instruction.mutable_scatter_max(), w);
}

void Emit(RoutedMatmulOp op, const InstructionWriter& w) {
  DescribeRows(op.getTable(), 0, w.tables, *w.instruction.mutable_routed_matmul());
  w.Read(op.getVectors());
  w.Read(op.getTable());
  if (op.getTransposed()) {
    proto::View& table = *w.instruction.mutable_inputs(1);
    table.mutable_shape()->SwapElements(1, 2);
    table.mutable_strides()->SwapElements(1, 2);
  }
  w.Read(op.getIndices());
  w.Write(op);
}

void Emit(RoutedOuterOp op, const InstructionWriter& w) {
  DescribeRows(op, 0, w.tables, *w.instruction.mutable_routed_outer());
  for (Value operand : op->getOperands()) w.Read(operand);
  w.Write(op);
}

void Emit(TopKOp op, const InstructionWriter& w) {
  w.instruction.mutable_top_k()->set_smallest(op.getSmallest());
  w.Read(op.getInput(), Merged(op.getInput(), RankOf(op) - 1));
  w.Write(op, Merged(op, RankOf(op) - 1));
}

void Emit(CustomOp op, const InstructionWriter& w) {
  proto::Custom& custom = *w.instruction.mutable_custom();
  custom.set_name(op.getSpec().getOp().str());
  custom.set_equation(op.getSpec().getEquation().str());
  custom.set_flops(op.getSpec().getFlops().getValueAsDouble());
  for (Value input : op.getInputs()) w.Read(input);
  w.Write(op);
}

void Emit(WindowOp op, const InstructionWriter& w) {
  proto::Window& window = *w.instruction.mutable_window();
  window.set_kind(op.getKind());
  window.set_mesh(w.tables.MeshIndex(ShardingOf(op).mesh));
  // A halo's layout may state the same axes in other parts, so they come from the other side.
  Value chunked = op.getKind() == proto::CONVOLVE_FILTER_GRADIENT ? op.getOperand(1) : op;
  const SmallVector<WindowAxis> axes = op.getAxes();
  for (auto [a, axis] : llvm::enumerate(axes)) {
    proto::Window::Axis& message = *window.add_axes();
    message.set_image(axis.image);
    message.set_windows(axis.windows);
    message.set_size(axis.size);
    message.set_stride(axis.stride);
    message.set_dilation(axis.dilation);
    message.set_pad(axis.pad);
    *message.mutable_split() =
        ToProto(ShardingOf(chunked).dims[RankOf(chunked) - axes.size() + a].axes());
    message.set_halo(op.hasHalo(static_cast<int64_t>(a)));
  }
  for (Value input : op.getInputs()) w.Read(input);
  w.Write(op);
}

void Emit(AttentionOp op, const InstructionWriter& w) { EmitAttention(op, op.getSpec(), {}, w); }

void Emit(AttentionBackwardOp op, const InstructionWriter& w) {
  EmitAttention(op, op.getSpec(), op.getOf(), w);
}

void Emit(EinsumOp op, const InstructionWriter& w) {
  const auto views = FindMatmulViews(op);
  if (!views) CHECK(false) << "an einsum's operands do not suit a matmul";
  w.instruction.mutable_matmul()->set_relu(op.getRelu());
  const std::array<Value, 3> values = {op.getLhs(), op.getRhs(), op.getResult()};
  for (auto [i, value, view] : llvm::enumerate(values, *views)) {
    w.Fill(i < 2 ? *w.instruction.add_inputs() : *w.instruction.add_outputs(), value,
           ViewOf(value).offset, view.shape, view.strides);
  }
  if (!op.getAddend()) return;
  const StridedView addend = ViewOf(op.getAddend());
  const std::optional<Loops> strides = FindAddendStrides(views->back(), addend);
  if (!strides) CHECK(false) << "an einsum's addend does not suit a matmul";
  w.Fill(*w.instruction.add_inputs(), op.getAddend(), addend.offset, views->back().shape, *strides);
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

void Emit(MicrobatchOp op, const InstructionWriter& w) {
  proto::Iota& iota = *w.instruction.mutable_iota();
  iota.set_sharding(w.tables.Intern(Sharding::Replicated(ShardingOf(op).mesh, {1})));
  iota.set_from_microbatch(true);
  w.Write(op, {LocalSize()});
}

void Emit(AccumulatorOp op, const InstructionWriter& w) {
  EmitCopy(op.getStart(), op, ViewOf(op), w);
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
    move.set_shift(static_cast<int>(op.getShift().value_or(0)));
  }
  for (Value input : op.getInputs()) {
    w.Read(input);
    if (op.getKind() == proto::BROADCAST) w.Write(input);
  }
  for (Value output : op.getOutputs()) w.Write(output);
}

void Emit(WaitOp op, const InstructionWriter& w) {
  w.instruction.mutable_wait()->set_event(static_cast<int>(op.getEvent()));
  w.instruction.mutable_wait()->set_lag(static_cast<int>(op.getLag()));
}

void Emit(FusionOp op, const InstructionWriter& w) { EmitFusion(op, w); }

// For an op whose instruction has a view for each operand and result, in their order.
template <typename Op>
void EmitOnce(Op op, KnownKernels& known, const InstructionWriter& w) {
  const auto [entry, is_new] = known.try_emplace(KernelSignatureOf(op));
  proto::Instruction& kernel = entry->second;
  if (is_new) Emit(op, {w.tables, w.storage, kernel});
  w.instruction.MergeFrom(kernel);
  for (auto [view, value] : llvm::zip_equal(*w.instruction.mutable_inputs(), op->getOperands())) {
    view.set_buffer(w.storage.BufferOf(value));
  }
  for (auto [view, value] : llvm::zip_equal(*w.instruction.mutable_outputs(), op->getResults())) {
    view.set_buffer(w.storage.BufferOf(value));
  }
}

}  // namespace

proto::Instruction& AddInstruction(Operation* op, PlanTables& tables, Instructions& instructions) {
  proto::Instruction& instruction = *instructions.Add();
  const SourceName source = SourceNameOf(op->getLoc());
  instruction.set_origin(tables.InternOrigin(source.name, source.module));
  instruction.set_stream(StreamOf(op));
  instruction.set_recomputed(IsRecomputedLocation(op->getLoc()));
  return instruction;
}

void EmitOp(Operation* op, PlanTables& tables, const Storage& storage, KnownKernels& known,
            Instructions& instructions) {
  auto next = [&] {
    return InstructionWriter{tables, storage, AddInstruction(op, tables, instructions)};
  };
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](FusionOp fusion) {
        const InstructionWriter writer = next();
        EmitOnce(fusion, known, writer);
        NameFusedParts(fusion, writer);
      })
      .Case<EinsumOp, AttentionOp, AttentionBackwardOp>(
          [&](auto typed) { EmitOnce(typed, known, next()); })
      .Case<GatherOp, ScatterAddOp, ScatterMaxOp, RoutedMatmulOp, RoutedOuterOp, TopKOp, WindowOp,
            ScanOp, IotaOp, MicrobatchOp, AccumulatorOp, ReblockOp, CollectiveOp, WaitOp, CustomOp>(
          [&](auto typed) { Emit(typed, next()); })
      .Case([&](ConcatOp concat) {
        for (auto [piece, target] : llvm::zip(concat.getInputs(), ConcatTargets(concat))) {
          EmitCopy(piece, concat, target, next());
        }
      })
      .Case<AssignOp, CarryOp>([&](Operation*) {
        if (storage.AccessesOf(op).writes.empty()) return;
        EmitCopy(op->getOperand(1), op->getOperand(0), ViewOf(op->getOperand(0)), next());
      })
      .Default([&](Operation*) {
        CHECK(storage.AccessesOf(op).writes.empty())
            << op->getName().getStringRef().str() << " has no instruction";
      });
  if (const std::optional<int> event = SignalOf(op)) instructions.rbegin()->set_signal(*event);
}

}  // namespace apcc
