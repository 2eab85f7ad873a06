#include "passes/stages/op_costs.h"

#include <algorithm>
#include <numeric>

#include "passes/autodiff/trained.h"
#include "passes/blocks/forward_pass.h"
#include "passes/precision/widening.h"
#include "passes/recompute/candidates.h"
#include "passes/recompute/segments.h"
#include "passes/reshard/reshard_plan.h"
#include "passes/stages/op_habits.h"
#include "passes/stages/training_costs.h"
#include "passes/support/block_order.h"
#include "passes/support/microbatches.h"
#include "passes/weights/zero_settings.h"

namespace apcc::stages {
namespace {

class Estimator {
 public:
  Estimator(ProgramOp program, const ModelGraph& graph, const CostSettings& settings)
      : graph_(graph),
        settings_(settings),
        job_(settings.job),
        microbatches_(MicrobatchesOf(program)),
        planner_(settings.cluster),
        costs_(graph.size()),
        has_gradient_(graph.size()),
        stored_as_(graph.size()),
        is_kept_(graph.size()),
        is_held_(graph.size()),
        whole_weight_bytes_(graph.size()) {
    std::iota(stored_as_.begin(), stored_as_.end(), 0);
    // Settings that fail here are reported by the pass that applies them.
    if (const auto axes = FindZeroAxes(program, job_.zero(), settings.cluster.devices_per_node());
        axes.ok() && !axes->empty()) {
      zero_ways_ = GroupSize(axes->begin()->second);
    }
    FindSegments(program);
  }

  std::vector<OpCost> Estimate() {
    for (int n = 0; n < std::ssize(graph_); ++n) {
      const ModelOp& each = graph_[n];
      if (each.role == Role::kSink) continue;
      has_gradient_[n] =
          job_.has_optimizer() && IsFloat(ElementTypeOf(each.op->getResult(0))) &&
          !llvm::isa<StopGradientOp>(each.op) &&
          (each.op->hasAttr(kTrainedAttr) ||
           llvm::any_of(each.operands, [&](int operand) { return has_gradient_[operand]; }));
      if (llvm::isa<StateOp, InputOp>(each.op)) PriceSource(n);
      if (each.role != Role::kMain) continue;
      PriceTime(n);
      PriceMemory(n);
    }
    for (int n = 0; n < std::ssize(graph_); ++n) {
      const int segment = SegmentOf(n);
      if (segment != kNoSegment) costs_[n].passing_bytes += segment_bytes_[segment];
      if (graph_[n].role == Role::kMain && !is_kept_[stored_as_[n]])
        costs_[n].copy_bytes = Bytes(n);
    }
    return costs_;
  }

 private:
  int64_t Bytes(int n) const { return HeldBytes(graph_[n].op->getResult(0)); }
  int SegmentOf(int n) const { return segments_.lookup_or(graph_[n].op, kNoSegment); }

  void FindSegments(ProgramOp program) {
    if (!job_.has_optimizer() ||
        !(AsksFor(job_, proto::RECOMPUTE_FULL) || AsksFor(job_, proto::RECOMPUTE_SELECTIVE) ||
          settings_.assumed != proto::RECOMPUTE_NONE)) {
      return;
    }
    const Candidates candidates = FindCandidates(program, ForwardPass(program), job_);
    auto take = [&](ArrayRef<Candidate> some, bool optional_too) {
      for (const Candidate& each : some) {
        if (each.optional && !optional_too) continue;
        for (Operation* op : each.ops) segments_.try_emplace(op, segment_bytes_.size());
        segment_bytes_.push_back(0);
      }
    };
    take(candidates.blocks, settings_.assumed == proto::RECOMPUTE_FULL);
    take(candidates.attentions, settings_.assumed != proto::RECOMPUTE_NONE);
  }

  // What ranks hold alike crosses the network once, in pieces.
  double TransferSeconds(int n) const {
    const bool crosses = settings_.transfers_cross_nodes;
    const int64_t pieces =
        crosses ? GroupSize(ShardingOf(graph_[n].op->getResult(0)).ReplicatedAxes()) : 1;
    const double bytes = static_cast<double>(Bytes(n)) / static_cast<double>(pieces);
    return (has_gradient_[n] ? 2 : 1) * settings_.cluster.ExchangeSeconds(bytes, crosses);
  }

  // A tied weight travels once a step, outside the loop, so only its memory counts.
  void PriceSource(int n) {
    Operation* op = graph_[n].op;
    OpCost& cost = costs_[n];
    const int64_t master = Bytes(n);
    cost.lasting_bytes = cost.copy_bytes = master;
    if (!IsParameter(op)) return;
    const bool narrows = op->hasOneUse() && IsNarrowing(*op->user_begin());
    const int64_t used = narrows ? master / 2 : master;
    const int zero = ZeroStageOf(job_, llvm::cast<StateOp>(op));
    auto split_from = [&](int stage, int64_t bytes) {
      return zero >= stage ? bytes / zero_ways_ : bytes;
    };
    // The layer's own, and the next one's.
    if (zero == 3) whole_weight_bytes_[n] = 2 * used;
    if (!has_gradient_[n]) {
      cost.lasting_bytes = cost.copy_bytes = split_from(3, master);
      return;
    }
    if (zero >= 2) whole_weight_bytes_[n] += used;
    const bool widens = job_.gradient_precision() == proto::ELEMENT_TYPE_UNSPECIFIED
                            ? microbatches_ > 1
                            : job_.gradient_precision() == proto::F32;
    const int64_t gradient = split_from(2, widens ? master : used);
    const int64_t updated = split_from(1, master * (1 + OptimizerSlots(job_.optimizer().kind())));
    const bool has_copy = zero < 3 && (narrows || (zero > 0 && zero_ways_ > 1));
    cost.lasting_bytes = updated + gradient + (has_copy ? used : 0);
    cost.copy_bytes = split_from(3, used) + gradient;
    cost.seconds = MemorySeconds(2 * updated + gradient) / microbatches_;
  }

  double MemorySeconds(int64_t bytes) const {
    return settings_.cluster.KernelSeconds(0, proto::F32, static_cast<double>(bytes));
  }

  double ReshardSeconds(const Sharding& from, Value to) {
    if (from == ShardingOf(to)) return 0;
    return planner_.Plan(from, ShardingOf(to), ByteWidth(ElementTypeOf(to))).seconds;
  }

  void PriceTime(int n) {
    const ModelOp& each = graph_[n];
    Operation* op = each.op;
    Value result = op->getResult(0);
    double forward = 0;
    double exchange = 0;
    double backward_passes = 1;
    double table_seconds = 0;
    if (auto computation = llvm::dyn_cast<Computation>(op); computation && !IsView(op)) {
      const FactorRule rule = computation.getFactorRule();
      Assignment assignment(rule);
      assignment.Adopt(rule.result, ShardingOf(result).dims);
      int64_t bytes = Bytes(n);
      for (auto [factors, operand] : llvm::zip(rule.operands, each.operands)) {
        assignment.Adopt(factors, ShardingOf(graph_[operand].op->getResult(0)).dims);
        bytes += IsProduct(op) ? Bytes(operand) : std::min(Bytes(operand), Bytes(n));
      }
      const double flops = computation.getMatmulFlops() / static_cast<double>(assignment.ways());
      if (!IsFusedAway(op) || !llvm::isa<MapOp>(op)) {
        const int64_t read = llvm::isa<ReduceOp, LogSumExpOp>(op) ? Bytes(each.operands[0]) : 0;
        forward = settings_.cluster.KernelSeconds(flops, ElementTypeOf(op->getOperand(0)),
                                                  static_cast<double>(bytes + read));
      }
      exchange = ReshardSeconds(assignment.Result(settings_.mesh), result);
      if (llvm::isa<AttentionOp>(op)) {
        backward_passes = kAttentionBackward;
      } else if (IsProduct(op)) {
        backward_passes = static_cast<double>(
            llvm::count_if(each.operands, [&](int operand) { return has_gradient_[operand]; }));
      } else if (llvm::isa<GatherOp>(op)) {
        table_seconds = MemorySeconds(Bytes(each.operands[0]));
      }
    } else if (llvm::isa<ReshardOp>(op)) {
      exchange = ReshardSeconds(ShardingOf(op->getOperand(0)), result);
    }
    OpCost& cost = costs_[n];
    cost.seconds = forward + exchange;
    cost.transfer_seconds = TransferSeconds(n);
    if (!has_gradient_[n]) return;
    if (SegmentOf(n) != kNoSegment) cost.seconds *= 2;
    cost.seconds += (backward_passes * forward) + exchange + table_seconds;
  }

  bool GradientReadsOperands(int n) const {
    return stages::GradientReadsOperands(
        graph_[n].op,
        llvm::all_of(graph_[n].operands, [&](int operand) { return has_gradient_[operand]; }));
  }

  // The value from which the backward pass has that of `n` again at no cost, or `n`.
  int StoredAs(int n) const {
    Operation* op = graph_[n].op;
    const bool is_regathered = llvm::isa<ReshardOp>(op) && !job_.sequence_parallel().empty() &&
                               Bytes(graph_[n].operands[0]) < Bytes(n);
    if (!IsView(op) && !IsFusedAway(op) && !is_regathered) return n;
    int source = n;
    for (const int operand : graph_[n].operands) {
      if (graph_[operand].role != Role::kMain) continue;
      if (!IsView(op) && llvm::isa<BroadcastOp>(graph_[operand].op)) continue;
      if (source != n && source != stored_as_[operand]) return n;
      source = stored_as_[operand];
    }
    return llvm::isa<ReduceOp, LogSumExpOp>(op) ? n : source;
  }

  void PriceMemory(int n) {
    const ModelOp& each = graph_[n];
    stored_as_[n] = StoredAs(n);
    OpCost& cost = costs_[n];
    if (!IsView(each.op)) cost.passing_bytes = Bytes(n);
    for (const int source : each.sources) cost.passing_bytes += whole_weight_bytes_[source];
    if (!has_gradient_[n]) return;
    const int segment = SegmentOf(n);
    for (const int operand : each.operands) {
      if (graph_[operand].role != Role::kMain) continue;
      const bool is_inside = segment != kNoSegment && SegmentOf(operand) == segment;
      const bool starts_segment = segment != kNoSegment && !is_inside;
      if (!starts_segment && !GradientReadsOperands(n)) continue;
      const int value = stored_as_[operand];
      if (is_inside && SegmentOf(value) == segment) {
        if (!is_held_[value]) segment_bytes_[segment] += Bytes(value);
        is_held_[value] = true;
      } else {
        if (!is_kept_[value]) cost.kept_bytes += Bytes(value);
        is_kept_[value] = true;
      }
    }
  }

  const ModelGraph& graph_;
  const CostSettings& settings_;
  const proto::Job& job_;
  int microbatches_;
  int64_t zero_ways_ = 1;
  ReshardPlanner planner_;
  std::vector<OpCost> costs_;
  std::vector<bool> has_gradient_;
  std::vector<int> stored_as_;
  // From the forward pass, and only while its segment is computed again.
  std::vector<bool> is_kept_;
  std::vector<bool> is_held_;
  // What ZeRO gathers, or has not scattered yet, while a layer runs.
  std::vector<int64_t> whole_weight_bytes_;
  llvm::DenseMap<Operation*, int> segments_;
  std::vector<int64_t> segment_bytes_;
};

}  // namespace

std::vector<OpCost> EstimateOps(ProgramOp program, const ModelGraph& graph,
                                const CostSettings& settings) {
  return Estimator(program, graph, settings).Estimate();
}

}  // namespace apcc::stages
