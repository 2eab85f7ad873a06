#include <array>

#include "passes/passes.h"
#include "passes/reshard/wire_order.h"
#include "passes/schedule/collective_prices.h"
#include "passes/schedule/exposed_collectives.h"
#include "passes/schedule/pieces.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "proto/cluster.pb.h"

namespace apcc {

#define GEN_PASS_DEF_OVERLAPMATMULSPASS
#include "passes/passes.h.inc"

namespace {

constexpr int kResult = ExposedCollective::kResult;
constexpr std::array<int64_t, 2> kPieceCounts = {2, 4};
// Of the time of both ops. A smaller gain is within the prices' error.
constexpr double kLeastGain = 0.03;

// Along a label that the result and one operand have.
struct ProductCut {
  int operand = 0;
  Cut of_operand;
  Cut of_result;
};

MatMulShape LargestProduct(EinsumOp op) {
  const auto [left, right, result] = op.getTerms();
  auto sizes = [](Value value) {
    const Sharding& layout = ShardingOf(value);
    return layout.LocalShape(Coordinates(layout.mesh.axes().size()));
  };
  MatMulShape shape;
  for (auto [label, size] : llvm::zip(left, sizes(op.getLhs()))) {
    (!result.contains(label) ? shape.k : (right.contains(label) ? shape.batch : shape.m)) *= size;
  }
  for (auto [label, size] : llvm::zip(right, sizes(op.getRhs()))) {
    if (!left.contains(label)) shape.n *= size;
  }
  return shape;
}

SmallVector<ProductCut> PossibleCuts(ExposedCollective exposed) {
  EinsumOp product = exposed.product;
  const auto terms = product.getTerms();
  SmallVector<ProductCut> cuts;
  for (auto [d, layout] : llvm::enumerate(FindSharding(exposed.shard_type)->dims)) {
    const char label = terms[exposed.term][d];
    const int operand = terms[0].contains(label) ? 0 : 1;
    // A scattered dimension would cut the operand into many short matrices.
    if (!terms[kResult].contains(label) || terms[1 - operand].contains(label) ||
        (exposed.term == kResult && !layout.IsWhole())) {
      continue;
    }
    for (const int64_t count : kPieceCounts) {
      const Cut cut{static_cast<int64_t>(d), count, layout.factors().back().LargestChunk() / count};
      const ProductCut each{operand, cut.At(terms[operand].find(label)),
                            cut.At(terms[kResult].find(label))};
      if (CanCut(exposed.shard_type, cut) && CanCut(product.getType(), each.of_result) &&
          CanCut(TypeOf(product.getOperand(operand)), each.of_operand)) {
        cuts.push_back(each);
      }
    }
  }
  return cuts;
}

bool HasOtherReaders(const ExposedCollective& gather) {
  return AnyReader(gather.gathered, [&](Operation* op) { return op != gather.product; });
}

// From the start of the first piece to the end of the last. One piece is the ops as they are.
double Seconds(ExposedCollective exposed, int operand, int64_t count, CollectivePrices& prices) {
  const int64_t rank = ShardingOf(exposed.shard).mesh.ranks().front();
  const KernelPrices& kernels = prices.cluster().Kernels(rank);
  const auto pieces = static_cast<double>(count);
  MatMulShape shape = LargestProduct(exposed.product);
  (operand == 0 ? shape.m : shape.n) /= count;
  const double multiplying = kernels.MatMul(shape, ElementTypeOf(exposed.product.getLhs()));
  const double moving = prices.Seconds(exposed.collective, BytesOf(exposed.collective) / pieces);
  if (count == 1) return multiplying + moving;

  auto copy_of = [&](Value value) {
    return kernels.MemoryBound(2 * static_cast<double>(LargestShardBytes(value)) / pieces);
  };
  double copying = copy_of(exposed.shard);
  if (exposed.term != kResult) {
    // Twice, since a bias can no longer be the product's epilogue.
    copying += 2 * copy_of(exposed.product);
    if (HasOtherReaders(exposed)) copying += copy_of(exposed.gathered);
  }
  const double pace = 1 - prices.cluster().DeviceOf(rank).overlap_slowdown();
  return pieces * (multiplying + moving + copying) -
         (pieces - 1) * std::min(multiplying, pace * moving);
}

std::optional<ProductCut> ChooseCut(const ExposedCollective& exposed, CollectivePrices& prices) {
  std::optional<ProductCut> best;
  double least = (1 - kLeastGain) * Seconds(exposed, 0, 1, prices);
  for (const ProductCut& cut : PossibleCuts(exposed)) {
    const double seconds = Seconds(exposed, cut.operand, cut.of_result.count, prices);
    if (seconds >= least) continue;
    least = seconds;
    best = cut;
  }
  return best;
}

Value Multiply(Builder& b, EinsumOp product, const ProductCut& cut, Value piece) {
  Operation* copy = b.ops().clone(*product);
  copy->setOperand(cut.operand, piece);
  copy->getResult(0).setType(PieceType(product.getType(), cut.of_result));
  return copy->getResult(0);
}

// Erases the op of `value`, and those before it that only it reads, up to and with `first`.
void EraseBackTo(Value value, Operation* first) {
  for (Operation* op = value.getDefiningOp(); op->use_empty();) {
    Operation* previous = op->getOperand(0).getDefiningOp();
    const bool is_first = op == first;
    op->erase();
    if (is_first) return;
    op = previous;
  }
}

// Each piece is gathered while the one before it is multiplied.
void OverlapGather(ExposedCollective gather, const ProductCut& cut) {
  EinsumOp product = gather.product;
  Value operand = product.getOperand(cut.operand);
  Builder computing(product);
  Builder moving(computing.ops(), gather.collective.getLoc());
  Value shard = moving.Reshape(gather.shard, gather.shard_type);
  auto start = [&](int64_t i) {
    return StartCollective(moving, proto::ALL_GATHER, Piece(moving, shard, cut.of_operand, i),
                           PieceType(TypeOf(operand), cut.of_operand));
  };
  SmallVector<CollectiveOp> started = {start(0)};
  SmallVector<Value> gathered;
  SmallVector<Value> products;
  for (int64_t i = 0; i < cut.of_operand.count; ++i) {
    if (i + 1 < cut.of_operand.count) started.push_back(start(i + 1));
    gathered.push_back(FinishCollective(moving, started[i]));
    products.push_back(Multiply(computing, product, cut, gathered.back()));
  }
  product.replaceAllUsesWith(JoinPieces(computing, products, cut.of_result, product.getType()));
  Value whole = moving.Reshape(JoinPieces(moving, gathered, cut.of_operand, TypeOf(operand)),
                               TypeOf(gather.gathered));
  product.erase();
  gather.gathered.replaceAllUsesWith(whole);
  GatherViews(whole);
  EraseBackTo(gather.gathered, gather.collective);
}

// Each piece is reduced while the one after it is multiplied.
void OverlapScatter(ExposedCollective scatter, const ProductCut& cut) {
  EinsumOp product = scatter.product;
  Builder computing(product);
  Builder moving(computing.ops(), scatter.collective.getLoc());
  SmallVector<CollectiveOp> started;
  for (int64_t i = 0; i < cut.of_result.count; ++i) {
    Value piece = Piece(computing, product.getOperand(cut.operand), cut.of_operand, i);
    started.push_back(StartCollective(moving, proto::REDUCE_SCATTER,
                                      Multiply(computing, product, cut, piece),
                                      PieceType(scatter.shard_type, cut.of_result)));
  }
  SmallVector<Value> shards;
  for (CollectiveOp each : started) shards.push_back(FinishCollective(moving, each));
  scatter.shard.replaceAllUsesWith(moving.Reshape(
      JoinPieces(moving, shards, cut.of_result, scatter.shard_type), TypeOf(scatter.shard)));
  EraseBackTo(scatter.shard, product);
}

struct OverlapMatmulsPass : impl::OverlapMatmulsPassBase<OverlapMatmulsPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Cluster> machines = ClusterFromOption(cluster.getValue(), getOperation());
    if (!machines) return signalPassFailure();
    CollectivePrices prices(*std::move(machines));
    bool has_changed = false;
    for (CollectiveOp op : llvm::to_vector(getOperation().getOps<CollectiveOp>())) {
      const std::optional<ExposedCollective> exposed = FindExposed(op);
      if (!exposed) continue;
      const std::optional<ProductCut> cut = ChooseCut(*exposed, prices);
      if (!cut) continue;
      (exposed->term == kResult ? OverlapScatter : OverlapGather)(*exposed, *cut);
      has_changed = true;
    }
    if (has_changed) EraseUnused(*getOperation().getBody());
  }
};

}  // namespace
}  // namespace apcc
