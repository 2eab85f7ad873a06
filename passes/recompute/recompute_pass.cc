// Gives each op of the backward section its own copies of the values that are not kept.
#include <map>

#include "ir/dialect/builder.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"
#include "passes/passes.h"
#include "passes/recompute/fates.h"
#include "passes/recompute/segments.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/recomputed.h"

namespace apcc {

#define GEN_PASS_DEF_RECOMPUTEPASS
#include "passes/passes.h.inc"

namespace {

class Repeater {
 public:
  Repeater(const ForwardPass& forward, ArrayRef<int> segments, std::vector<Fate> fates)
      : forward_(forward), segments_(segments), fates_(std::move(fates)) {
    for (auto [op, segment] : llvm::zip(forward.ops(), segments)) {
      if (segment != kNoSegment && !forward.IsTable(op)) by_location_[op->getLoc()] = segment;
    }
  }

  // From now on, a segment that repeats anything repeats all that it drops.
  void RepeatWholeSegments() {
    for (auto [op, fate] : llvm::zip(forward_.ops(), fates_)) {
      if (fate == Fate::kDropped) continue;
      for (Value operand : op->getOperands()) {
        Value root = RootOf(operand);
        const int place = forward_.PlaceOf(root.getDefiningOp());
        if (fates_[place] == Fate::kDropped) ends_[segments_[place]].push_back(root);
      }
    }
  }

  void Rewrite(Operation* reader) {
    // A gradient op has the location of its forward op.
    const int own = by_location_.lookup_or(reader->getLoc(), kNoSegment);
    for (mlir::OpOperand& operand : reader->getOpOperands()) {
      Value value = operand.get();
      if (!forward_.Contains(value.getDefiningOp())) continue;
      const int place = forward_.PlaceOf(RootOf(value).getDefiningOp());
      const bool is_dropped = fates_[place] == Fate::kDropped;
      if (is_dropped) RepeatEnds(segments_[place], reader);
      operand.set(Repeat(value, is_dropped ? segments_[place] : own, reader));
    }
  }

 private:
  // Nothing reads them, so an `await` keeps them from being removed.
  void RepeatEnds(int segment, Operation* reader) {
    const auto ends = ends_.extract(segment);
    if (ends.empty()) return;
    for (Value end : ends.mapped()) {
      Value copy = Repeat(end, segment, reader);
      Builder(reader).Create<AwaitOp>(copy);
    }
  }

  // Puts before `reader` those ops that make `value` which the segment has not repeated yet.
  Value Repeat(Value value, int segment, Operation* reader) {
    mlir::IRMapping& copies = copies_[segment];
    llvm::SmallSetVector<int, 8> missing;
    auto need = [&](Value needed) {
      const int place = forward_.PlaceOf(needed.getDefiningOp());
      const bool kept =
          fates_[place] == Fate::kKept || (fates_[place] == Fate::kShrunk && segment == kNoSegment);
      if (!kept && !copies.contains(needed)) missing.insert(place);
    };
    need(value);
    // The list grows meanwhile.
    for (size_t visited = 0; visited < missing.size();) {
      llvm::for_each(forward_.ops()[missing[visited++]]->getOperands(), need);
    }
    auto places = missing.takeVector();
    llvm::sort(places);
    mlir::OpBuilder ops(reader);
    for (int place : places) {
      Operation* copy = ops.clone(*forward_.ops()[place], copies);
      copy->setDiscardableAttr(kRecomputedAttr, ops.getUnitAttr());
      copy->setLoc(RecomputedLocation(copy->getLoc()));
    }
    return copies.lookupOrDefault(value);
  }

  const ForwardPass& forward_;
  ArrayRef<int> segments_;
  std::vector<Fate> fates_;
  llvm::DenseMap<mlir::Location, int> by_location_;
  // By segment.
  std::map<int, mlir::IRMapping> copies_;
  // By segment: its last dropped values, until they have been repeated.
  std::map<int, SmallVector<Value>> ends_;
};

struct RecomputePass : impl::RecomputePassBase<RecomputePass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return signalPassFailure();
    const SectionOp backward = FindSection(program, "backward");
    const bool asked = AsksFor(*settings, proto::RECOMPUTE_SELECTIVE) ||
                       AsksFor(*settings, proto::RECOMPUTE_FULL) ||
                       AsksFor(*settings, proto::RECOMPUTE_AUTO);
    if (!backward || (!asked && settings->sequence_parallel().empty())) return;

    const ForwardPass forward(program);
    const Segments segments = ChooseSegments(program, forward, *settings);
    if (asked) {
      mlir::emitRemark(mlir::UnknownLoc::get(&getContext()), "the backward pass recomputes ")
          << (segments.summary.empty() ? "no block and no attention scores" : segments.summary);
    }
    Repeater repeater(forward, segments.of_op,
                      DecideFates(forward, segments.of_op, settings->sequence_parallel()));
    if (settings->recompute() == proto::RECOMPUTE_FULL && !settings->lean_recompute()) {
      repeater.RepeatWholeSegments();
    }
    for (Operation* op = backward->getNextNode(); op != nullptr; op = op->getNextNode()) {
      // From here on a state may have its next value. That of a buffer is made only once.
      auto section = llvm::dyn_cast<SectionOp>(op);
      if (llvm::isa<AssignOp>(op) || (section && section.getKind() == "update")) break;
      if (llvm::isa<Computation, ReshardOp>(op)) repeater.Rewrite(op);
    }
    EraseUnused(*program.getBody());
  }
};

}  // namespace
}  // namespace apcc
