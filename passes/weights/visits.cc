#include "passes/weights/visits.h"

#include "absl/container/flat_hash_map.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

bool OnlyMoves(Operation* op) {
  return IsView(op) || (llvm::isa<ReshardOp>(op) &&
                        ShardingOf(op->getOperand(0)).mesh == ShardingOf(op->getResult(0)).mesh);
}

}  // namespace

std::vector<std::vector<Visit>> FindVisits(ProgramOp program) {
  std::vector<std::vector<Visit>> meshes;
  absl::flat_hash_map<Mesh, size_t> numbers;
  llvm::DenseMap<Value, WorkingCopyOp> copies;
  for (Operation& op : *program.getBody()) {
    if (auto copy = llvm::dyn_cast<WorkingCopyOp>(op)) copies[copy] = copy;
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      WorkingCopyOp copy = copies.lookup(operand.get());
      if (!copy) continue;
      if (OnlyMoves(&op)) {
        copies[op.getResult(0)] = copy;
        continue;
      }
      const auto [entry, added] = numbers.try_emplace(ShardingOf(copy).mesh, meshes.size());
      std::vector<Visit>& visits = added ? meshes.emplace_back() : meshes[entry->second];
      if (visits.empty() || visits.back().layer != copy.getLayer()) {
        visits.push_back({copy.getLayer(), &op});
      }
      visits.back().reads[copy].push_back(&operand);
    }
  }
  return meshes;
}

}  // namespace apcc
