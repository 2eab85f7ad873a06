#include "passes/stages/model_graph.h"

#include <algorithm>

#include "passes/precision/widening.h"
#include "passes/support/block_order.h"

namespace apcc::stages {
namespace {

// A product that sums fewer terms, such as that of positions and rotary frequencies, makes a table.
constexpr double kFewestCostlyTerms = 8;

struct Origin {
  bool from_input = false;
  bool from_parameter = false;
  // Rows of a parameter at fixed places, such as a relative position bias, perhaps with a mask.
  bool is_position_table = false;
  bool is_activation = false;
};

bool IsCostly(Operation* op) {
  auto computation = llvm::dyn_cast<Computation>(op);
  return computation && computation.getMatmulFlops() >=
                            2 * kFewestCostlyTerms *
                                static_cast<double>(TypeOf(op->getResult(0)).getNumElements());
}

Origin OriginOf(const ModelOp& each, ArrayRef<Origin> origins) {
  Operation* op = each.op;
  Origin origin{.from_input = llvm::isa<InputOp>(op), .from_parameter = IsParameter(op)};
  bool only_positions = true;
  for (const int operand : each.operands) {
    const Origin& from = origins[operand];
    origin.from_input |= from.from_input;
    origin.from_parameter |= from.from_parameter;
    origin.is_activation |= from.is_activation;
    only_positions &= from.is_position_table || !from.from_parameter;
  }
  const bool is_pointwise = IsView(op) || llvm::isa<MapOp, ReshardOp, ConstraintOp>(op);
  origin.is_position_table =
      origin.from_parameter &&
      (llvm::isa<GatherOp>(op) ? !origin.from_input : is_pointwise && only_positions);
  origin.is_activation |=
      origin.from_input && (origin.from_parameter ? !origin.is_position_table : IsCostly(op));
  return origin;
}

bool IsAssigned(const mlir::OpOperand& use) {
  return llvm::isa<AssignOp>(use.getOwner()) && use.get() == use.getOwner()->getOperand(0);
}

bool IsPartOfState(const ModelGraph& graph, const ModelOp& each) {
  if (auto state = llvm::dyn_cast<StateOp>(each.op)) {
    return state.getRole() != "buffer" || llvm::any_of(state->getUses(), IsAssigned);
  }
  return (llvm::isa<ConstraintOp>(each.op) || IsNarrowing(each.op)) &&
         graph[each.operands[0]].role == Role::kState &&
         llvm::all_of(each.op->getOperand(0).getUses(), [&](mlir::OpOperand& use) {
           return use.getOwner() == each.op || IsAssigned(use);
         });
}

// A sum over weights is made where they are, so that they need not travel. That place is known
// only if some layer reads them too.
void PlaceSumsOfWeights(ModelGraph& graph, ArrayRef<Origin> origins) {
  std::vector<bool> feeds_layer(graph.size());
  for (size_t n = graph.size(); n-- > 0;) {
    if (llvm::isa<ReduceOp>(graph[n].op) && !origins[n].is_activation) continue;
    if (!feeds_layer[n] && !origins[n].is_activation) continue;
    for (const int operand : graph[n].operands) feeds_layer[operand] = true;
  }
  auto is_main = [&](int n) { return graph[n].role == Role::kMain; };
  auto has_no_layer = [&](int n) { return IsParameter(graph[n].op) && !feeds_layer[n]; };
  for (auto [each, origin] : llvm::zip(graph, origins)) {
    if (each.role != Role::kRemade) continue;
    if (llvm::any_of(each.operands, is_main)) {
      each.role = Role::kMain;
    } else if (llvm::isa<ReduceOp>(each.op) && origin.from_parameter) {
      each.role = llvm::any_of(each.sources, has_no_layer) ? Role::kMain : Role::kFollower;
    }
  }
}

void FindSources(ModelGraph& graph) {
  for (auto [n, each] : llvm::enumerate(graph)) {
    each.sources.clear();
    if (llvm::isa<StateOp, InputOp>(each.op)) each.sources.push_back(static_cast<int>(n));
    for (const int operand : each.operands) {
      if (!graph[operand].IsActivation()) each.sources.append(graph[operand].sources);
    }
    llvm::sort(each.sources);
    each.sources.erase(llvm::unique(each.sources), each.sources.end());
  }
}

// Leaves as main ops only those of a micro-batch that the loss needs, so that other outputs, and
// the updates of buffers, move no cut.
void FindFollowers(ModelGraph& graph) {
  const bool has_loss = llvm::any_of(graph, [](const ModelOp& each) {
    auto output = llvm::dyn_cast<OutputOp>(each.op);
    return output && output.getLoss();
  });
  std::vector<bool> needed(graph.size());
  for (size_t n = graph.size(); n-- > 0;) {
    auto output = llvm::dyn_cast<OutputOp>(graph[n].op);
    if (!needed[n] && (!output || output.getLoss() != has_loss)) continue;
    for (const int operand : graph[n].operands) needed[operand] = true;
  }
  std::vector<bool> after_loop(graph.size());
  for (auto [n, each] : llvm::enumerate(graph)) {
    after_loop[n] = each.IsActivation() &&
                    (llvm::isa<TotalOp>(each.op) ||
                     llvm::any_of(each.operands, [&](int operand) { return after_loop[operand]; }));
    if (each.role == Role::kMain && (!needed[n] || after_loop[n])) each.role = Role::kFollower;
  }
}

}  // namespace

ModelGraph ReadModelGraph(ProgramOp program, llvm::function_ref<bool(Operation*)> stays) {
  ModelGraph graph;
  std::vector<Origin> origins;
  llvm::DenseMap<Operation*, int> numbers;
  for (Operation& op : *program.getBody()) {
    ModelOp each{&op};
    for (Value operand : op.getOperands())
      each.operands.push_back(numbers.at(operand.getDefiningOp()));
    origins.push_back(OriginOf(each, origins));
    if (op.getNumResults() == 0) {
      each.role = Role::kSink;
      origins.back().is_activation = false;
    } else if (IsPartOfState(graph, each)) {
      each.role = Role::kState;
    } else if (origins.back().is_activation) {
      each.role = Role::kMain;
    }
    numbers[&op] = static_cast<int>(graph.size());
    graph.push_back(std::move(each));
  }
  FindSources(graph);
  PlaceSumsOfWeights(graph, origins);
  FindFollowers(graph);
  FindSources(graph);
  for (ModelOp& each : graph) {
    if (each.role == Role::kRemade && stays && stays(each.op)) each.role = Role::kFollower;
  }
  return graph;
}

Places FirstReaders(const ModelGraph& graph, const Places& places) {
  Places first(graph.size(), kNowhere);
  for (auto [each, place] : llvm::zip(graph, places)) {
    if (!each.IsActivation() || place == kNowhere) continue;
    for (const int source : each.sources) {
      if (first[source] == kNowhere || place < first[source]) first[source] = place;
    }
  }
  return first;
}

void PlaceTheRest(const ModelGraph& graph, Places& places) {
  const Places of_layers = FirstReaders(graph, places);
  for (auto [each, place] : llvm::zip(graph, places)) {
    if (each.role != Role::kFollower || place != kNowhere) continue;
    for (const int operand : each.operands) {
      if (graph[operand].IsActivation()) place = std::max(place, places[operand]);
    }
    if (place != kNowhere) continue;
    place = 0;
    for (const int source : each.sources) place = std::max(place, of_layers[source]);
  }

  Places homes = FirstReaders(graph, places);
  for (const ModelOp& each : graph) {
    if (llvm::isa<AssignOp>(each.op) && graph[each.operands[1]].IsActivation()) {
      homes[each.operands[0]] = places[each.operands[1]];
    }
  }
  for (auto [each, place, home] : llvm::zip(graph, places, homes)) {
    if (each.role != Role::kState || place != kNowhere) continue;
    place = each.operands.empty() ? std::max(home, 0) : places[each.operands[0]];
  }
}

}  // namespace apcc::stages
