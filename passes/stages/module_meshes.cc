#include "passes/stages/module_meshes.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "passes/stages/distribute.h"
#include "passes/stages/pins.h"

namespace apcc::stages {
namespace {

// Of "a+b(2@1)", those that `mesh` has.
std::string FilterAxes(std::string_view axes, const Mesh& mesh) {
  std::vector<std::string_view> kept;
  for (std::string_view axis : absl::StrSplit(axes, '+')) {
    if (mesh.FindAxis(absl::StripAsciiWhitespace(axis.substr(0, axis.find('(')))))
      kept.push_back(axis);
  }
  return absl::StrJoin(kept, "+");
}

std::string FilterEntry(std::string_view entry, const Mesh& mesh) {
  if (entry.empty() || entry == "?") return std::string(entry);
  if (entry.find('{') == std::string_view::npos) {
    const std::string kept = FilterAxes(entry, mesh);
    return kept.empty() ? "_" : kept;
  }
  std::string text;
  while (true) {
    const size_t open = entry.find('{');
    const size_t close = entry.find('}', open);
    if (close == std::string_view::npos) return absl::StrCat(text, entry);
    const std::string kept = FilterAxes(entry.substr(open + 1, close - open - 1), mesh);
    absl::StrAppend(&text, entry.substr(0, open), kept.empty() ? "" : "{" + kept + "}");
    entry.remove_prefix(close + 1);
  }
}

// `spec` without the axes that `mesh` lacks.
std::string SpecOn(const Mesh& mesh, std::string_view spec) {
  std::vector<std::string> entries;
  for (std::string_view entry : absl::StrSplit(spec, ',')) {
    entries.push_back(FilterEntry(absl::StripAsciiWhitespace(entry), mesh));
  }
  return absl::StrJoin(entries, ",");
}

bool HoldsOnAnyMesh(ConstraintOp op) { return op.getMesh().getMesh().name().empty(); }

// The mesh that an annotation names, or null.
MeshAttr NamedMesh(Operation* op) {
  if (auto constraint = llvm::dyn_cast<ConstraintOp>(op)) {
    return HoldsOnAnyMesh(constraint) ? nullptr : constraint.getMesh();
  }
  const auto annotation = op->getAttrOfType<AnnotationAttr>(kAnnotationAttr);
  return annotation ? annotation.getMesh() : nullptr;
}

// Completion adds the moves between meshes.
class MeshChooser : public StageWriter {
 public:
  explicit MeshChooser(mlir::ArrayAttr meshes) : meshes_(meshes) {}

  void Put(Operation* op, int stage) override {
    chosen_[op] = llvm::cast<MeshAttr>(meshes_[stage]);
  }
  Value Send(mlir::OpBuilder&, Value value, int) override { return value; }

  llvm::DenseMap<Operation*, MeshAttr> Finish() {
    for (const auto& [op, mesh] : chosen_) {
      auto constraint = llvm::dyn_cast<ConstraintOp>(op);
      if (!constraint || !HoldsOnAnyMesh(constraint)) continue;
      constraint.setMeshAttr(mesh);
      constraint.setSpec(SpecOn(mesh.getMesh(), constraint.getSpec()));
    }
    return std::move(chosen_);
  }

 private:
  mlir::ArrayAttr meshes_;
  llvm::DenseMap<Operation*, MeshAttr> chosen_;
};

Places PinnedPlaces(const ModelGraph& graph, const Pins& pins, mlir::ArrayAttr meshes) {
  auto number_of = [&](std::string_view name) {
    const auto all = meshes.getAsRange<MeshAttr>();
    const auto found = llvm::find_if(all, [&](MeshAttr m) { return m.getMesh().name() == name; });
    return found == all.end() ? kNowhere : static_cast<int>(std::distance(all.begin(), found));
  };
  Places places(graph.size(), kNowhere);
  for (auto [each, pin, place] : llvm::zip(graph, pins, places)) {
    if (const MeshAttr named = NamedMesh(each.op)) {
      place = number_of(named.getMesh().name());
      // A parameter is stored where it is annotated.
      if (each.role == Role::kState) places[each.sources[0]] = place;
    } else if (pin != nullptr && each.role == Role::kMain) {
      place = number_of(pin->mesh());
    }
  }
  return places;
}

void PlaceMainOps(const ModelGraph& graph, Places& places) {
  for (auto [each, place] : llvm::zip(graph, places)) {
    if (each.role != Role::kMain || place != kNowhere) continue;
    int latest = -1;
    for (const int operand : each.operands) {
      if (graph[operand].role == Role::kMain && places[operand] != kNowhere) {
        latest = std::max(latest, operand);
      }
    }
    for (const int source : each.sources) {
      if (places[source] != kNowhere && IsParameter(graph[source].op)) latest = source;
    }
    if (latest >= 0) place = places[latest];
  }
  Places wanted(graph.size(), 0);
  for (size_t n = graph.size(); n-- > 0;) {
    if (graph[n].role != Role::kMain) continue;
    if (places[n] == kNowhere) places[n] = wanted[n];
    for (const int operand : graph[n].operands) wanted[operand] = places[n];
  }
}

// The list of meshes is in no order of flow, so the program's order says which reader is the first.
void PlaceParameters(const ModelGraph& graph, Places& places) {
  for (auto [each, place] : llvm::zip(graph, places)) {
    if (each.role != Role::kMain) continue;
    for (const int source : each.sources) {
      if (places[source] == kNowhere && IsParameter(graph[source].op)) places[source] = place;
    }
  }
}

}  // namespace

bool PlacesModulesOnMeshes(const proto::Job& job) {
  return llvm::any_of(job.modules(), [](const auto& module) { return module.has_mesh(); });
}

absl::StatusOr<MeshAttr> AnyMeshFor(std::string_view spec, mlir::ArrayAttr meshes) {
  // Sizes matter only to a part of an axis, and their product could be huge.
  const int64_t most = absl::StrContains(spec, '(') ? Mesh::kMaxRanks : 2;
  std::vector<Mesh::Axis> axes;
  for (MeshAttr mesh : meshes.getAsRange<MeshAttr>()) {
    for (const Mesh::Axis& axis : mesh.getMesh().axes()) {
      auto known = std::ranges::find(axes, axis.name, &Mesh::Axis::name);
      if (known == axes.end()) known = axes.insert(known, {axis.name, 1});
      known->size = std::max(known->size, std::min(axis.size, most));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Mesh any, Mesh::Create("", std::move(axes)));
  return MeshAttr::get(meshes.getContext(), any);
}

llvm::DenseMap<Operation*, MeshAttr> PlaceModules(ProgramOp program, const proto::Job& job) {
  const mlir::ArrayAttr meshes = program.getMeshesAttr();
  if (!meshes || !PlacesModulesOnMeshes(job)) return llvm::DenseMap<Operation*, MeshAttr>();
  const ModelGraph graph = ReadModelGraph(program, [](Operation* op) { return !!NamedMesh(op); });
  Places places = PinnedPlaces(graph, FindPins(graph, job), meshes);
  PlaceMainOps(graph, places);
  PlaceParameters(graph, places);
  PlaceTheRest(graph, places);
  MeshChooser chooser(meshes);
  Distribute(graph, places, chooser);
  return chooser.Finish();
}

}  // namespace apcc::stages
