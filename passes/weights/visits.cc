#include "passes/weights/visits.h"

#include "absl/container/flat_hash_map.h"
#include "passes/support/block_order.h"
#include "passes/support/microbatches.h"

namespace apcc {
namespace {

bool IsViewOrLocalReshard(Operation* op) {
  return IsView(op) || (llvm::isa<ReshardOp>(op) &&
                        ShardingOf(op->getOperand(0)).mesh == ShardingOf(op->getResult(0)).mesh);
}

}  // namespace

std::vector<std::vector<Visit>> FindVisits(ProgramOp program) {
  std::vector<std::vector<Visit>> meshes;
  absl::flat_hash_map<Mesh, size_t> numbers;
  llvm::DenseMap<Value, WorkingCopyOp> copies;
  // For each mesh, the section of its latest visit.
  std::vector<Operation*> sections;
  Operation* section = nullptr;
  const bool loops = MicrobatchesOf(program) > 1;
  for (Operation& op : *program.getBody()) {
    if (loops && llvm::isa<SectionOp>(op)) section = &op;
    if (auto copy = llvm::dyn_cast<WorkingCopyOp>(op)) copies[copy] = copy;
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      WorkingCopyOp copy = copies.lookup(operand.get());
      if (!copy) continue;
      if (IsViewOrLocalReshard(&op)) {
        copies[op.getResult(0)] = copy;
        continue;
      }
      const auto [entry, added] = numbers.try_emplace(ShardingOf(copy).mesh, meshes.size());
      std::vector<Visit>& visits = added ? meshes.emplace_back() : meshes[entry->second];
      sections.resize(meshes.size());
      if (std::exchange(sections[entry->second], section) != section || visits.empty()) {
        visits.push_back({copy.getLayer(), &op, std::ssize(visits)});
      } else if (visits.back().layer != copy.getLayer()) {
        visits.push_back({copy.getLayer(), &op, visits.back().first_of_call});
      }
      visits.back().reads[copy].push_back(&operand);
    }
  }
  return meshes;
}

}  // namespace apcc
