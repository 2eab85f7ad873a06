#include "passes/stages/distribute.h"

#include <map>
#include <utility>
#include <vector>

namespace apcc::stages {
namespace {

// For each stage that has the value, its copy there.
using Copies = std::map<int, Value>;

// Keys for all the stages that make or read each value.
std::vector<Copies> FindNeeds(const ModelGraph& graph, const Places& places,
                              const StageWriter& writer) {
  std::vector<Copies> needs(graph.size());
  for (size_t n = graph.size(); n-- > 0;) {
    const ModelOp& each = graph[n];
    if (llvm::isa<AssignOp>(each.op)) needs[each.operands[1]][places[each.operands[0]]];
    if (each.role == Role::kSink) continue;
    if (places[n] != kNowhere) needs[n][places[n]];
    if (needs[n].empty()) needs[n][writer.HomeOf(each.op)];
    if (writer.ReadsFromAfar(each.op)) continue;
    for (const int operand : each.operands) {
      if (places[n] != kNowhere) {
        needs[operand][places[n]];
        continue;
      }
      for (const auto& [stage, unused] : needs[n]) needs[operand][stage];
    }
  }
  return needs;
}

}  // namespace

void Distribute(const ModelGraph& graph, const Places& places, StageWriter& writer) {
  std::vector<Copies> copies = FindNeeds(graph, places, writer);
  // The original op serves as the copy in a value's own stage, or else in its first.
  auto own_stage = [&](int n) {
    return places[n] != kNowhere ? places[n] : copies[n].begin()->first;
  };
  auto put = [&](const ModelOp& each, Operation* op, int stage) {
    if (!writer.ReadsFromAfar(each.op)) {
      for (auto [operand, n] : llvm::zip(op->getOpOperands(), each.operands)) {
        operand.set(copies[n].at(stage));
      }
    }
    writer.Put(op, stage);
    return op->getResult(0);
  };
  for (int n = 0; n < std::ssize(graph); ++n) {
    const ModelOp& each = graph[n];
    if (auto assign = llvm::dyn_cast<AssignOp>(each.op)) {
      assign.getValueMutable().set(copies[each.operands[1]].at(places[each.operands[0]]));
    }
    if (each.role == Role::kSink) continue;
    const int own = own_stage(n);
    Value result = put(each, each.op, own);
    mlir::OpBuilder ops(each.op->getContext());
    ops.setInsertionPointAfter(each.op);
    for (auto& [stage, copy] : copies[n]) {
      if (stage == own) {
        copy = result;
      } else {
        copy = places[n] != kNowhere ? writer.Send(ops, result, stage)
                                     : put(each, ops.clone(*each.op), stage);
      }
    }
  }
}

TensorType MeshWriter::TypeIn(Value value, int stage) {
  TensorType& type = types_[{value.getType(), stage}];
  if (!type) {
    Sharding layout = ShardingOf(value);
    layout.mesh = meshes_[stage];
    type = WithSharding(TypeOf(value), layout);
  }
  return type;
}

void MeshWriter::Put(Operation* op, int stage) {
  op->getResult(0).setType(TypeIn(op->getResult(0), stage));
}

Value MeshWriter::Send(mlir::OpBuilder& ops, Value value, int stage) {
  return ops.create<ReshardOp>(value.getLoc(), TypeIn(value, stage), value);
}

void ListMeshes(ProgramOp program, ArrayRef<Mesh> meshes) {
  SmallVector<mlir::Attribute> attributes;
  for (const Mesh& mesh : meshes) attributes.push_back(MeshAttr::get(program.getContext(), mesh));
  program.setMeshesAttr(mlir::ArrayAttr::get(program.getContext(), attributes));
}

}  // namespace apcc::stages
