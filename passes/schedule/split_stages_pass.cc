#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/container/flat_hash_map.h"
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

// Deals the ops of a program out to its stages.
class Splitter {
 public:
  Splitter(ProgramOp whole, mlir::ModuleOp module) : whole_(whole) {
    for (const auto& meshes : FindStages(whole.getMeshesAttr())) {
      const auto index = static_cast<int>(stages_.size());
      all_.push_back(index);
      for (mlir::Attribute mesh : meshes) {
        stages_of_mesh_[llvm::cast<MeshAttr>(mesh).getMesh()].push_back(index);
      }
      ProgramOp stage = stages_.emplace_back(Stage{CreateProgram(module)}).program;
      stage.setMeshesAttr(mlir::ArrayAttr::get(whole.getContext(), meshes));
      stage->setDiscardableAttrs(whole->getDiscardableAttrDictionary());
    }
  }

  void Split() {
    for (Operation& op : llvm::make_early_inc_range(*whole_.getBody())) {
      const Stages readers = Holders(op.getOperands());
      const Stages writers = Holders(op.getResults());
      auto exchange = llvm::dyn_cast<CollectiveOp>(op);
      if (exchange && exchange.getKind() == proto::SEND_RECV) {
        for (int stage : Without(readers, writers)) AddHalf(exchange, stage, /*sends=*/true);
        for (int stage : Without(writers, readers)) AddHalf(exchange, stage, /*sends=*/false);
      }
      const Stages both = Common(readers, writers);
      for (int stage : both) Add(op, stages_[stage], /*is_alone=*/both.size() == 1);
    }
    for (Stage& stage : stages_) {
      for (SectionOp section : llvm::make_early_inc_range(stage.program.getOps<SectionOp>())) {
        if (section.getNumber() && llvm::isa<SectionOp>(section->getNextNode())) section.erase();
      }
    }
  }

 private:
  // Ascending.
  using Stages = SmallVector<int, 4>;
  struct Stage {
    ProgramOp program;
    mlir::IRMapping copies;
  };

  static Stages Common(const Stages& a, const Stages& b) {
    Stages common;
    std::ranges::set_intersection(a, b, std::back_inserter(common));
    return common;
  }

  static Stages Without(const Stages& a, const Stages& b) {
    Stages rest;
    std::ranges::set_difference(a, b, std::back_inserter(rest));
    return rest;
  }

  // The stages that have all of `values`.
  Stages Holders(mlir::ValueRange values) {
    if (values.empty()) return all_;
    Stages holders = stages_of_mesh_[ShardingOf(values.front()).mesh];
    for (Value value : values.drop_front()) {
      holders = Common(holders, stages_of_mesh_[ShardingOf(value).mesh]);
    }
    return holders;
  }

  // An op that only one stage has is moved there, which is much faster than a copy.
  static void Add(Operation& op, Stage& stage, bool is_alone) {
    mlir::Block* body = stage.program.getBody();
    if (!is_alone) {
      mlir::OpBuilder::atBlockEnd(body).clone(op, stage.copies);
      return;
    }
    op.moveBefore(body, body->end());
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      if (Value copy = stage.copies.lookupOrNull(operand.get())) operand.set(copy);
    }
  }

  void AddHalf(CollectiveOp exchange, int index, bool sends) {
    Stage& stage = stages_[index];
    SmallVector<Value, 1> inputs;
    if (sends) inputs.push_back(stage.copies.lookupOrDefault(exchange.getOperand(0)));
    auto half = mlir::OpBuilder::atBlockEnd(stage.program.getBody())
                    .create<CollectiveOp>(
                        exchange.getLoc(),
                        sends ? mlir::TypeRange() : mlir::TypeRange(exchange.getResults()),
                        proto::SEND_RECV, inputs);
    half.setRemoteAttr(
        ShardingAttr::get(exchange.getContext(), sends ? exchange.getTo(0) : exchange.getFrom(0)));
    half.setChannelAttr(exchange.getChannelAttr());
    half->setDiscardableAttrs(exchange->getDiscardableAttrDictionary());
    if (!sends) stage.copies.map(exchange.getResult(0), half.getResult(0));
  }

  ProgramOp whole_;
  std::vector<Stage> stages_;
  Stages all_;
  absl::flat_hash_map<Mesh, Stages> stages_of_mesh_;
};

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
      Splitter(program, getOperation()).Split();
      program.erase();
    }
  }
};

}  // namespace
}  // namespace apcc
