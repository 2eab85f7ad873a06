#include "passes/stages/known_stages.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace apcc::stages {
namespace {

// On the program: a dictionary from keys to stages.
constexpr llvm::StringLiteral kKnownStagesAttr = "apcc.known_stages";

bool IsNoted(const ModelOp& each) {
  return each.role == Role::kMain || (each.role == Role::kState && each.operands.empty());
}

std::string KeyOf(Operation* op) {
  if (auto state = llvm::dyn_cast<StateOp>(op)) return "state " + state.getName().str();
  return "node " + SourceNameOf(op->getLoc()).name;
}

}  // namespace

void CopyStages(ProgramOp placed, ProgramOp other) {
  absl::flat_hash_map<Mesh, int> numbers;
  for (MeshAttr mesh : placed.getMeshesAttr().getAsRange<MeshAttr>()) {
    numbers.try_emplace(mesh.getMesh(), numbers.size());
  }
  // A node that a cut divides, or whose name repeats, counts where it begins.
  std::map<std::string, int> stages;
  for (const ModelOp& each : ReadModelGraph(placed)) {
    if (!IsNoted(each)) continue;
    const int stage = numbers.at(ShardingOf(each.op->getResult(0)).mesh);
    int& known = stages.try_emplace(KeyOf(each.op), stage).first->second;
    known = std::min(known, stage);
  }
  mlir::Builder attributes(other.getContext());
  SmallVector<mlir::NamedAttribute> entries;
  for (const auto& [key, stage] : stages) {
    entries.push_back(attributes.getNamedAttr(key, attributes.getI32IntegerAttr(stage)));
  }
  other->setDiscardableAttr(kKnownStagesAttr, attributes.getDictionaryAttr(entries));
}

std::optional<Places> TakeKnownStages(ProgramOp program, const ModelGraph& graph) {
  const auto known = llvm::dyn_cast_or_null<mlir::DictionaryAttr>(
      program->removeDiscardableAttr(kKnownStagesAttr));
  if (!known) return std::nullopt;
  Places places(graph.size(), kNowhere);
  for (auto [each, place] : llvm::zip(graph, places)) {
    if (!IsNoted(each)) continue;
    const auto stage = known.getAs<mlir::IntegerAttr>(KeyOf(each.op));
    if (stage) place = static_cast<int>(stage.getInt());
    if (each.role != Role::kMain) continue;
    place = std::max(place, 0);
    for (const int operand : each.operands) {
      if (graph[operand].role == Role::kMain) place = std::max(place, places[operand]);
    }
    for (const int source : each.sources) {
      if (IsParameter(graph[source].op)) place = std::max(place, places[source]);
    }
  }
  PlaceTheRest(graph, places);
  return places;
}

}  // namespace apcc::stages
