#include <vector>

#include "ir/dialect/builder.h"
#include "mlir/IR/IRMapping.h"
#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_SPLITSTAGESPASS
#include "passes/passes.h.inc"

namespace {

// The distinct sets of meshes that ranks are in, in the order of each set's first rank.
SmallVector<SmallVector<mlir::Attribute>> FindStages(mlir::ArrayAttr meshes) {
  std::vector<SmallVector<mlir::Attribute, 2>> meshes_of_rank;
  for (MeshAttr mesh : meshes.getAsRange<MeshAttr>()) {
    for (int64_t rank : mesh.getMesh().ranks()) {
      if (rank >= std::ssize(meshes_of_rank)) meshes_of_rank.resize(rank + 1);
      meshes_of_rank[rank].push_back(mesh);
    }
  }
  SmallVector<SmallVector<mlir::Attribute>> stages;
  for (const auto& set : meshes_of_rank) {
    // Neighbouring ranks are mostly in one stage.
    if (set.empty() || llvm::is_contained(llvm::reverse(stages), set)) continue;
    stages.emplace_back(set.begin(), set.end());
  }
  return stages;
}

void CopyStage(ProgramOp whole, ArrayRef<mlir::Attribute> meshes, ProgramOp stage) {
  auto is_here = [&](Value value) {
    return llvm::any_of(meshes, [&](mlir::Attribute mesh) {
      return llvm::cast<MeshAttr>(mesh).getMesh() == ShardingOf(value).mesh;
    });
  };
  mlir::OpBuilder ops = mlir::OpBuilder::atBlockEnd(stage.getBody());
  stage.setMeshesAttr(ops.getArrayAttr(meshes));
  stage->setDiscardableAttrs(whole->getDiscardableAttrDictionary());
  mlir::IRMapping copies;
  for (Operation& op : *whole.getBody()) {
    const bool reads = llvm::all_of(op.getOperands(), is_here);
    const bool writes = llvm::all_of(op.getResults(), is_here);
    if (reads && writes) {
      ops.clone(op, copies);
      continue;
    }
    auto exchange = llvm::dyn_cast<CollectiveOp>(op);
    if (!exchange || exchange.getKind() != proto::SEND_RECV || (!reads && !writes)) continue;
    SmallVector<Value, 1> inputs;
    if (reads) inputs.push_back(copies.lookup(op.getOperand(0)));
    auto half = ops.create<CollectiveOp>(
        op.getLoc(), reads ? mlir::TypeRange() : mlir::TypeRange(op.getResults()), proto::SEND_RECV,
        inputs);
    half.setRemoteAttr(
        ShardingAttr::get(op.getContext(), reads ? exchange.getTo(0) : exchange.getFrom(0)));
    half.setChannelAttr(exchange.getChannelAttr());
    half->setDiscardableAttrs(op.getDiscardableAttrDictionary());
    if (writes) copies.map(op.getResult(0), half.getResult(0));
  }
  for (SectionOp section : llvm::make_early_inc_range(stage.getOps<SectionOp>())) {
    if (section.getNumber() && llvm::isa<SectionOp>(section->getNextNode())) section.erase();
  }
}

struct SplitStagesPass : impl::SplitStagesPassBase<SplitStagesPass> {
  void runOnOperation() override {
    for (ProgramOp program : llvm::to_vector(getOperation().getOps<ProgramOp>())) {
      if (!program.getMeshesAttr()) {
        program.emitOpError("must list its meshes");
        return signalPassFailure();
      }
      int64_t channel = 0;
      for (CollectiveOp op : program.getOps<CollectiveOp>()) op.setChannel(channel++);
      if (program.getMeshesAttr().size() == 1) continue;
      for (const auto& meshes : FindStages(program.getMeshesAttr())) {
        CopyStage(program, meshes, CreateProgram(getOperation()));
      }
      program.erase();
    }
  }
};

}  // namespace
}  // namespace apcc
