#include "passes/stages/visits.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/stages/distribute.h"
#include "passes/support/op_kinds.h"

namespace apcc::stages {
namespace {

const Mesh& MeshOf(Operation* op) { return ShardingOf(op->getResult(0)).mesh; }

class Visits {
 public:
  explicit Visits(ProgramOp program) {
    for (MeshAttr mesh : program.getMeshesAttr().getAsRange<MeshAttr>()) {
      names_.insert(mesh.getMesh().name());
    }
  }

  const std::vector<Mesh>& meshes() const { return meshes_; }

  // The first visit of `mesh` from `earliest` on. It may be a new one.
  int Next(const Mesh& mesh, int earliest) {
    std::vector<int>& visits = of_mesh_[mesh];
    const auto found = std::ranges::lower_bound(visits, earliest);
    if (found != visits.end()) return *found;
    std::string name = mesh.name();
    for (int number = 2; !visits.empty() && !names_.insert(name).second; ++number) {
      name = absl::StrCat(mesh.name(), ".", number);
    }
    meshes_.push_back(visits.empty() ? mesh
                                     : Mesh::Create(name, mesh.axes(), mesh.ranks()).value());
    return visits.emplace_back(static_cast<int>(meshes_.size()) - 1);
  }

  // `wanted` if that is a visit of `mesh`, else its first.
  int Settle(const Mesh& mesh, int wanted) const {
    const std::vector<int>& visits = of_mesh_.at(mesh);
    return std::ranges::binary_search(visits, wanted) ? wanted : visits.front();
  }

 private:
  std::vector<Mesh> meshes_;
  absl::flat_hash_map<Mesh, std::vector<int>> of_mesh_;
  absl::flat_hash_set<std::string> names_;
};

// A move between two of the job's meshes is repeated for each visit that reads it.
class VisitWriter : public MeshWriter {
 public:
  VisitWriter(const Visits& visits, llvm::DenseSet<Operation*> crossing)
      : MeshWriter(visits.meshes()), visits_(visits), crossing_(std::move(crossing)) {}

  int HomeOf(Operation* op) const override { return visits_.Settle(MeshOf(op), kNowhere); }
  bool ReadsFromAfar(Operation* op) const override { return crossing_.contains(op); }

 private:
  const Visits& visits_;
  llvm::DenseSet<Operation*> crossing_;
};

}  // namespace

void SeparateVisits(ProgramOp program) {
  ModelGraph graph = ReadModelGraph(
      program, [](Operation* op) { return llvm::any_of(op->getUsers(), IsCrossing); });
  Visits visits(program);
  Places places(graph.size(), kNowhere);
  llvm::DenseSet<Operation*> crossing;
  // For what is in the loop, the earliest visit that can have it.
  std::vector<int> earliest(graph.size(), kNowhere);
  for (auto [n, each] : llvm::enumerate(graph)) {
    if (each.role == Role::kSink) continue;
    if (llvm::isa<MicrobatchOp>(each.op)) earliest[n] = 0;
    for (const int operand : each.operands) earliest[n] = std::max(earliest[n], earliest[operand]);
    if (IsCrossing(each.op)) {
      crossing.insert(each.op);
      const bool stays = llvm::any_of(each.op->getUsers(), [](Operation* user) {
        return IsCrossing(user) || llvm::isa<OutputOp>(user);
      });
      each.role = stays ? Role::kFollower : Role::kRemade;
    }
    if (each.IsActivation() && earliest[n] != kNowhere) {
      earliest[n] = places[n] = visits.Next(MeshOf(each.op), earliest[n]);
    }
    if (llvm::isa<TotalOp>(each.op)) earliest[n] = kNowhere;
  }
  for (MeshAttr mesh : program.getMeshesAttr().getAsRange<MeshAttr>())
    visits.Next(mesh.getMesh(), 0);

  for (ModelOp& each : graph) {
    if (each.role == Role::kMain) each.role = Role::kFollower;
  }
  PlaceTheRest(graph, places);
  for (auto [each, place] : llvm::zip(graph, places)) {
    if (place != kNowhere) place = visits.Settle(MeshOf(each.op), place);
  }
  VisitWriter writer(visits, std::move(crossing));
  Distribute(graph, places, writer);
  ListMeshes(program, visits.meshes());
}

}  // namespace apcc::stages
