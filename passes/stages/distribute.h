// Rewrites a program so that each op is in one stage.
#ifndef APCC_PASSES_STAGES_DISTRIBUTE_H_
#define APCC_PASSES_STAGES_DISTRIBUTE_H_

#include "passes/stages/model_graph.h"

namespace apcc::stages {

// How stages show in the IR.
class StageWriter {
 public:
  virtual ~StageWriter() = default;

  // Where to make a value that no stage reads.
  virtual int HomeOf(Operation* op) const { return 0; }
  // Whether the op reads its operand where that is, whatever its own stage.
  virtual bool ReadsFromAfar(Operation* op) const { return false; }
  virtual void Put(Operation* op, int stage) = 0;
  // The value as another stage reads it.
  virtual Value Send(mlir::OpBuilder& ops, Value value, int stage) = 0;
};

// Puts each placed op in its stage, and sends its result straight to each other stage that reads
// it. An op that is nowhere is repeated in every stage that reads it. The graph is then out of
// date.
void Distribute(const ModelGraph& graph, const Places& places, StageWriter& writer);

// Gives ops the types of their stages' meshes, which have the axes of the meshes that they had, and
// sends by `reshard`.
class MeshWriter : public StageWriter {
 public:
  explicit MeshWriter(ArrayRef<Mesh> meshes) : meshes_(meshes) {}

  void Put(Operation* op, int stage) override;
  Value Send(mlir::OpBuilder& ops, Value value, int stage) override;

 private:
  TensorType TypeIn(Value value, int stage);

  ArrayRef<Mesh> meshes_;
  llvm::DenseMap<std::pair<mlir::Type, int>, TensorType> types_;
};

// Sets the program's `meshes`.
void ListMeshes(ProgramOp program, ArrayRef<Mesh> meshes);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_DISTRIBUTE_H_
