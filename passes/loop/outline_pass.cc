#include <map>
#include "absl/container/flat_hash_map.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/IntEqClasses.h"
#include "passes/passes.h"
#include "passes/pipeline/schedule.h"
#include "passes/support/block_order.h"
#include "passes/support/calls.h"
#include "passes/support/execution.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"
#include "passes/support/op_kinds.h"

namespace apcc {

#define GEN_PASS_DEF_OUTLINEPASS
#include "passes/passes.h.inc"

namespace {

using pipeline::Work;

constexpr std::array<llvm::StringLiteral, 3> kSectionKinds = {"forward", "backward",
                                                              "weight_gradient"};

// Meshes that share a rank are one worker.
std::vector<pipeline::Chunk> ChunksOf(ArrayRef<MeshAttr> meshes) {
  llvm::IntEqClasses workers(meshes.size());
  std::vector<int> first_mesh;
  for (int index = 0; index < std::ssize(meshes); ++index) {
    for (int64_t rank : meshes[index].getMesh().ranks()) {
      if (rank >= std::ssize(first_mesh)) first_mesh.resize(rank + 1, -1);
      if (first_mesh[rank] < 0) first_mesh[rank] = index;
      workers.join(first_mesh[rank], index);
    }
  }
  workers.compress();
  std::vector<pipeline::Chunk> chunks(meshes.size());
  for (auto [index, chunk] : llvm::enumerate(chunks))
    chunk.worker = static_cast<int>(workers[index]);
  return chunks;
}

class Outliner {
 public:
  explicit Outliner(ProgramOp program)
      : program_(program), meshes_(program.getMeshesAttr().getAsRange<MeshAttr>()) {
    for (auto [index, mesh] : llvm::enumerate(meshes_)) {
      chunk_of_[mesh.getMesh()] = static_cast<int>(index);
    }
    problem_.chunks = ChunksOf(meshes_);
    problem_.microbatches = MicrobatchesOf(program);
    problem_.trains = FindSection(program, "backward") != nullptr;
  }

  mlir::LogicalResult Outline(const proto::Job& job) {
    SectionOp end = FindSection(program_, "reduction");
    if (mlir::failed(Sort(end))) return mlir::failure();
    WeighChunks();
    problem_.overlaps = !job.no_overlap();
    const int communicators = job.has_communicators() ? job.communicators() : 1;
    Regroup(end, job.no_overlap() ? kComputeStream : kBackgroundStream + communicators);
    FindSection(program_, "update").erase();
    end.setKind("update");

    const absl::StatusOr<std::vector<pipeline::Call>> order =
        pipeline::Schedule(problem_, job.pipeline());
    if (!order.ok()) return mlir::emitError(program_.getLoc(), order.status().message());
    SetLoopCalls(program_, CallsIn(*order));
    return mlir::success();
  }

 private:
  // A section, in the order of the program's text. The backward pass takes the chunks in reverse,
  // and what a chunk receives comes before its own work.
  struct Key {
    Work work = Work::kForward;
    int place = 0;
    // The chunk that sends, or kOwnWork.
    int from = 0;

    auto operator<=>(const Key&) const = default;
  };
  static constexpr int kOwnWork = std::numeric_limits<int>::max();

  static Key KeyOf(Work work, int chunk, int from = kOwnWork) {
    return {work, work == Work::kForward ? chunk : -chunk, from};
  }

  int ChunkOf(Value value) const { return chunk_of_.at(ShardingOf(value).mesh); }

  // Takes the loop's markers out, and notes where each of its ops belongs.
  mlir::LogicalResult Sort(Operation* end) {
    Work work = Work::kForward;
    const auto first = FindSection(program_, "forward")->getIterator();
    for (Operation& op : llvm::make_early_inc_range(llvm::make_range(first, end->getIterator()))) {
      if (auto section = llvm::dyn_cast<SectionOp>(op)) {
        work =
            static_cast<Work>(llvm::find(kSectionKinds, section.getKind()) - kSectionKinds.begin());
        section.erase();
        continue;
      }
      const int chunk = ChunkOf(op.getNumResults() > 0 ? op.getResult(0) : op.getOperand(0));
      const int from = IsCrossing(&op) ? ChunkOf(op.getOperand(0)) : kOwnWork;
      if (from != kOwnWork && !(KeyOf(work, from) < KeyOf(work, chunk))) {
        return op.emitError("a micro-batch would return from mesh '")
               << meshes_[from].getMesh().name() << "' to mesh '" << meshes_[chunk].getMesh().name()
               << "', which it has left";
      }
      sections_[KeyOf(work, chunk, from)].push_back(&op);
      work_of_[&op] = work;
    }
    return mlir::success();
  }

  void WeighChunks() {
    for (const auto& [op, made_in] : work_of_) {
      if (IsView(op) || llvm::isa<ConstantOp, CarryOp>(op)) continue;
      for (Value result : op->getResults()) {
        auto is_read_in = [&](Work work) {
          return work > made_in && AnyReader(result, [&](Operation* reader) {
                   return work_of_.lookup(reader) == work;
                 });
        };
        pipeline::Chunk& chunk = problem_.chunks[ChunkOf(result)];
        if (is_read_in(Work::kWeightGradient)) {
          (made_in == Work::kForward ? chunk.forward_to_weight_bytes
                                     : chunk.backward_to_weight_bytes) += LargestShardBytes(result);
        } else if (is_read_in(Work::kBackward)) {
          chunk.forward_to_backward_bytes += LargestShardBytes(result);
        }
      }
    }
  }

  void Regroup(Operation* end, int transfer_stream) {
    Builder builder(end);
    for (const auto& [key, ops] : sections_) {
      const int chunk = std::abs(key.place);
      const bool is_transfer = key.from != kOwnWork;
      if (is_transfer) problem_.transfers.push_back({key.work, key.from, chunk});
      const int number = numbers_.emplace(key, numbers_.size()).first->second;
      auto marker = builder.Create<SectionOp>(
          is_transfer ? "transfer" : llvm::StringRef(kSectionKinds[static_cast<int>(key.work)]));
      marker.setNumber(number);
      marker.setMeshAttr(meshes_[chunk]);
      for (Operation* op : ops) {
        op->moveBefore(end);
        if (is_transfer) SetStream(op, transfer_stream);
      }
    }
  }

  // A chunk has no section for work in which it does nothing.
  std::vector<LoopCall> CallsIn(ArrayRef<pipeline::Call> order) const {
    std::vector<LoopCall> calls;
    for (const pipeline::Call& call : order) {
      Key key = KeyOf(call.work, call.index);
      if (call.is_transfer) {
        const pipeline::Transfer& transfer = problem_.transfers[call.index];
        key = KeyOf(transfer.work, transfer.to, transfer.from);
      }
      const auto found = numbers_.find(key);
      if (found != numbers_.end()) calls.push_back({found->second, call.microbatch});
    }
    return calls;
  }

  ProgramOp program_;
  SmallVector<MeshAttr> meshes_;
  absl::flat_hash_map<Mesh, int> chunk_of_;
  pipeline::Problem problem_;
  std::map<Key, SmallVector<Operation*>> sections_;
  std::map<Key, int> numbers_;
  llvm::DenseMap<Operation*, Work> work_of_;
};

struct OutlinePass : impl::OutlinePassBase<OutlinePass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    if (!FindSection(program, "reduction")) return;
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings || mlir::failed(Outliner(program).Outline(*settings))) signalPassFailure();
  }
};

}  // namespace
}  // namespace apcc
