#include "absl/container/flat_hash_map.h"
#include "passes/passes.h"
#include "passes/schedule/deferral.h"
#include "passes/schedule/merging.h"
#include "passes/support/block_order.h"
#include "passes/support/execution.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_BUCKETPASS
#include "passes/passes.h.inc"

namespace {

struct Bucket {
  SmallVector<CollectiveOp> members;
  int64_t bytes = 0;
  // The first op that reads a member of a layer's bucket, if any does.
  Operation* first_reader = nullptr;
};

// The earliest of `first`, which may be null, and the readers of `op`. A view counts as its
// readers.
Operation* FirstReader(CollectiveOp op, Operation* first = nullptr) {
  AnyReader(op.getResult(0), [&](Operation* reader) {
    if (first == nullptr || reader->isBeforeInBlock(first)) first = reader;
    return false;
  });
  return first;
}

bool IsBefore(Operation* reader, Operation* place) {
  return reader != nullptr && reader->isBeforeInBlock(place);
}

void Close(const Bucket& bucket) {
  CollectiveOp merged = MergeCollectives(bucket.members);
  merged->setDiscardableAttr(kBackgroundAttr, mlir::UnitAttr::get(merged.getContext()));
}

// Merges each layer's collectives that have this many steps of their reshard after them. Returns
// whether there were any.
bool MergeLayers(ProgramOp program, int64_t steps_left) {
  DeferReblocks(program);
  std::vector<Bucket> buckets;
  absl::flat_hash_map<std::pair<int64_t, bool>, SmallVector<size_t>> buckets_of_layer;
  for (Operation& each : *program.getBody()) {
    if (llvm::isa<SectionOp>(each)) buckets_of_layer.clear();
    auto op = llvm::dyn_cast<CollectiveOp>(each);
    if (!op) continue;
    const auto layer = op->getAttrOfType<mlir::IntegerAttr>(kBucketAttr);
    if (!layer || op->getAttrOfType<mlir::IntegerAttr>(kStepsLeftAttr).getInt() != steps_left) {
      continue;
    }
    SmallVector<size_t>& known = buckets_of_layer[{layer.getInt(), op->hasAttr(kGradientAttr)}];
    const size_t* found = llvm::find_if(known, [&](size_t index) {
      return CanMerge(buckets[index].members[0], op) && !IsBefore(buckets[index].first_reader, op);
    });
    if (found == known.end()) {
      found = &known.emplace_back(buckets.size());
      buckets.emplace_back();
    }
    Bucket& bucket = buckets[*found];
    bucket.members.push_back(op);
    bucket.first_reader = FirstReader(op, bucket.first_reader);
  }
  for (const Bucket& bucket : buckets) Close(bucket);
  return !buckets.empty();
}

void MergeAllReduces(ProgramOp program, int64_t bucket_bytes) {
  SectionOp update = FindSection(program, "update");
  if (!update) return;
  SmallVector<Bucket> closed;
  SmallVector<Bucket> open;
  for (CollectiveOp op : program.getOps<CollectiveOp>()) {
    if (op.getKind() != proto::ALL_REDUCE || op->hasAttr(kBackgroundAttr) ||
        !op->isBeforeInBlock(update) || IsBefore(FirstReader(op), update)) {
      continue;
    }
    // A large gradient goes alone, so that it neither waits for small ones nor holds them up.
    const int64_t size = LargestShardBytes(op.getOperand(0));
    if (size >= bucket_bytes) {
      closed.push_back({{op}, size});
      continue;
    }
    auto* bucket = llvm::find_if(open, [&](const Bucket& b) { return CanMerge(b.members[0], op); });
    if (bucket == open.end()) bucket = &open.emplace_back();
    bucket->members.push_back(op);
    bucket->bytes += size;
    if (bucket->bytes >= bucket_bytes) {
      closed.push_back(std::move(*bucket));
      open.erase(bucket);
    }
  }
  for (const Bucket& bucket : llvm::concat<Bucket>(closed, open)) Close(bucket);
}

struct BucketPass : impl::BucketPassBase<BucketPass> {
  using Base::Base;

  void runOnOperation() override {
    DeferGradientReaders(getOperation());
    // The last steps first: they move to the end of their layer, and make room for the others.
    for (int64_t steps_left = 0; MergeLayers(getOperation(), steps_left); ++steps_left) {
    }
    MergeAllReduces(getOperation(), bytes);
  }
};

}  // namespace
}  // namespace apcc
