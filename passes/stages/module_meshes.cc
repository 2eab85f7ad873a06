#include "passes/stages/module_meshes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "passes/stages/distribute.h"
#include "passes/stages/pins.h"

namespace apcc::stages {
namespace {

// Of "a+b(2@1)", those that `keeps`.
std::string FilterAxes(std::string_view axes, llvm::function_ref<bool(std::string_view)> keeps) {
  std::vector<std::string_view> kept;
  for (std::string_view axis : absl::StrSplit(axes, '+')) {
    if (keeps(absl::StripAsciiWhitespace(axis.substr(0, axis.find('('))))) kept.push_back(axis);
  }
  return absl::StrJoin(kept, "+");
}

std::string FilterEntry(std::string_view entry, llvm::function_ref<bool(std::string_view)> keeps) {
  if (entry.find('{') == std::string_view::npos) {
    const std::string kept = FilterAxes(entry, keeps);
    return kept.empty() && !entry.empty() ? "_" : kept;
  }
  std::string text;
  while (true) {
    const size_t open = entry.find('{');
    const size_t close = entry.find('}', open);
    if (close == std::string_view::npos) return absl::StrCat(text, entry);
    const std::string kept = FilterAxes(entry.substr(open + 1, close - open - 1), keeps);
    absl::StrAppend(&text, entry.substr(0, open), kept.empty() ? "" : "{" + kept + "}");
    entry.remove_prefix(close + 1);
  }
}

// The mesh that an annotation names, or null.
MeshAttr NamedMesh(Operation* op) {
  if (auto constraint = llvm::dyn_cast<ConstraintOp>(op);
      constraint && !op->hasAttr(kAnyMeshAttr)) {
    return constraint.getMesh();
  }
  const auto annotation = op->getAttrOfType<AnnotationAttr>(kAnnotationAttr);
  return annotation ? annotation.getMesh() : nullptr;
}

// Completion adds the moves between meshes.
class MeshChooser : public StageWriter {
 public:
  explicit MeshChooser(mlir::ArrayAttr meshes) : meshes_(meshes) {}

  void Put(Operation* op, int stage) override {
    const auto mesh = llvm::cast<MeshAttr>(meshes_[stage]);
    chosen_[op] = mesh;
    const auto spec = op->getAttrOfType<mlir::StringAttr>(kAnyMeshAttr);
    if (!spec) return;
    auto constraint = llvm::cast<ConstraintOp>(op);
    constraint.setMeshAttr(mesh);
    constraint.setSpec(SpecOn(mesh, spec.getValue(), meshes_));
  }
  Value Send(mlir::OpBuilder&, Value value, int) override { return value; }

  llvm::DenseMap<Operation*, MeshAttr> TakeChosen() { return std::move(chosen_); }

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

std::string SpecOn(MeshAttr mesh, std::string_view spec, mlir::ArrayAttr meshes) {
  auto keeps = [&](std::string_view axis) {
    auto has_it = [&](MeshAttr each) { return each.getMesh().FindAxis(axis).has_value(); };
    return has_it(mesh) || llvm::none_of(meshes.getAsRange<MeshAttr>(), has_it);
  };
  std::vector<std::string> entries;
  for (std::string_view entry : absl::StrSplit(spec, ',')) {
    entries.push_back(FilterEntry(entry, keeps));
  }
  return absl::StrJoin(entries, ",");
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
  return chooser.TakeChosen();
}

}  // namespace apcc::stages
