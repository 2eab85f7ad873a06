// A forward pass as the placing of stages sees it: what is placed, and what is made wherever
// needed.
#ifndef APCC_PASSES_STAGES_MODEL_GRAPH_H_
#define APCC_PASSES_STAGES_MODEL_GRAPH_H_

#include <cstdint>
#include <vector>

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "passes/support/op_kinds.h"

namespace apcc::stages {

enum class Role : uint8_t {
  // Inputs, buffers that nothing assigns, masks, positions, random keys and views of parameters.
  // Each stage has its own.
  kRemade,
  // A state, or the constraint or the 16-bit convert through which all read a parameter.
  kState,
  // Makes an activation on the way to the loss, or to any output if there is no loss.
  kMain,
  // Goes with its operands, as a running statistic, a penalty on weights or a `total` does.
  kFollower,
  // An output or an assignment.
  kSink,
};

struct ModelOp {
  Operation* op = nullptr;
  Role role = Role::kRemade;
  SmallVector<int, 3> operands;
  // The `state` and `input` ops that it reads, directly or through what is remade.
  SmallVector<int, 2> sources;

  bool IsActivation() const { return role == Role::kMain || role == Role::kFollower; }
};

// In program order.
using ModelGraph = std::vector<ModelOp>;

// An op for which `stays` holds is not remade.
ModelGraph ReadModelGraph(ProgramOp program, llvm::function_ref<bool(Operation*)> stays = nullptr);

// A stage, or kNowhere, for each op of a ModelGraph.
using Places = std::vector<int>;
inline constexpr int kNowhere = -1;

// For each `state`, the first stage among the placed ops that read it.
Places FirstReaders(const ModelGraph& graph, const Places& places);

// Places what is still nowhere and is not remade, given the main ops. A state goes where its next
// value is made, else to the first stage that reads it.
void PlaceTheRest(const ModelGraph& graph, Places& places);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_MODEL_GRAPH_H_
