#include "ir/plan/rank_classes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "ir/plan/exchange.h"
#include "ir/plan/local_window.h"
#include "ir/plan/rank_features.h"
#include "ir/plan/rank_partition.h"

namespace apcc::plan {
namespace {

using Key = RankPartition::Key;
using Links = RankPartition::Links;
using Groups = RankPartition::Groups;

// Whether `fine` only cuts the shards of `coarse` further. Saves asking every rank.
bool IsRefinement(const Sharding& fine, const Sharding& coarse) {
  return fine.mesh == coarse.mesh && ExchangePattern(coarse, fine).IsSlice();
}

// Whether each rank of `to` gets all of its shard from the rank at the same place in `from`, as
// between the stages of a pipeline. Saves listing the messages.
bool GoesStraight(const Plan& plan, const Sharding& from, const Sharding& to,
                  const std::vector<int>& stages_of_from) {
  if (from.mesh.axes() != to.mesh.axes() || !ExchangePattern(from, to).IsSlice()) return false;
  return from.mesh.ranks() == to.mesh.ranks() ||
         std::ranges::none_of(stages_of_from, [&](int stage) {
           return std::ranges::any_of(plan.message().stages(stage).meshes(),
                                      [&](int mesh) { return plan.meshes()[mesh] == to.mesh; });
         });
}

void AddMessage(int64_t sender, int64_t receiver, int64_t count, Links& links) {
  links[receiver].push_back({sender, count});
  links[sender].push_back({receiver, -count});
}

Links LinksOf(const Sharding& from, const Sharding& to) {
  Links links;
  for (int64_t rank : to.mesh.ranks()) {
    for (const Message& message : ExchangeReceives(from, to, rank)) {
      AddMessage(message.peer, rank, message.count, links);
    }
  }
  return links;
}

Links ShiftLinks(const Sharding& sharding, const Axes& axes, int shift) {
  Links links;
  for (int64_t rank : sharding.mesh.ranks()) {
    const Coordinates at = sharding.mesh.CoordinatesOf(rank);
    const int64_t count = ElementCount(sharding.LocalShape(at));
    AddMessage(RankLater(sharding.mesh, at, axes, shift), rank, count, links);
  }
  return links;
}

// As LinksOf, without asking every shard of the mesh for every rank.
Links LinksWithinMesh(const Sharding& from, const Sharding& to, const ExchangePattern& pattern) {
  Links links;
  for (int64_t rank : to.mesh.ranks()) {
    const Coordinates at = to.mesh.CoordinatesOf(rank);
    const Region wanted = ShardRegion(to, at);
    for (const Coordinates& place : pattern.Senders(at)) {
      const int64_t count = RegionElements(LocalOverlap(wanted, ShardRegion(from, place)));
      if (count > 0) AddMessage(from.mesh.RankAt(place), rank, count, links);
    }
  }
  return links;
}

Groups GroupsOf(const Mesh& mesh, const Axes& axes) {
  const Axes others = mesh.OtherAxes(axes);
  const Coordinates origin(mesh.axes().size());
  Groups groups;
  for (int64_t i = 0; i < GroupSize(others); ++i) {
    groups.push_back(mesh.Group(mesh.RankAt(MovedAlong(origin, others, i)), axes));
  }
  return groups;
}

// The members of each group that share a node.
Groups NodeMates(const Groups& groups, int64_t devices_per_node) {
  Groups mates;
  for (const std::vector<int64_t>& group : groups) {
    std::map<int64_t, std::vector<int64_t>> by_node;
    for (int64_t rank : group) by_node[rank / devices_per_node].push_back(rank);
    for (auto& [node, ranks] : by_node) mates.push_back(std::move(ranks));
  }
  return mates;
}

void SplitByShapes(const Plan& plan, const RankFeatures& features, RankPartition& partition) {
  for (const auto& [mesh, factor] : features.uneven_factors) {
    partition.SplitOn(plan.meshes()[mesh],
                      [&](const Coordinates& at) { return factor.Chunk(at).length; });
  }
  for (const auto& [mesh, axes] : features.roots) {
    partition.SplitOn(plan.meshes()[mesh],
                      [&](const Coordinates& at) { return IndexAlong(at, axes) == 0 ? 1 : 0; });
  }
  for (const auto& [bytes, message] : features.split_windows) {
    const Mesh& mesh = plan.meshes()[message->mesh()];
    partition.Split(mesh.ranks(), [&](int64_t rank, Key& key) {
      const Window window = LocalWindow(*message, mesh, mesh.CoordinatesOf(rank));
      key.push_back(window.lacks_halo ? 1 : 0);
      for (const WindowAxis& axis : window.axes) key.insert(key.end(), {axis.image, axis.windows});
    });
  }
  for (const auto& [fine_index, coarse_index] : features.nestings) {
    const Sharding& fine = plan.shardings()[fine_index];
    const Sharding& coarse = plan.shardings()[coarse_index];
    if (IsRefinement(fine, coarse)) continue;
    partition.Split(fine.mesh.ranks(), [&](int64_t rank, Key& key) {
      if (!coarse.mesh.Contains(rank)) return;
      key.push_back(
          RegionElements(LocalOverlap(ShardRegion(coarse, coarse.mesh.CoordinatesOf(rank)),
                                      ShardRegion(fine, fine.mesh.CoordinatesOf(rank)))));
    });
  }
}

// Splits classes by whom their ranks meet, until that splits no more.
class Refiner {
 public:
  Refiner(const Plan& plan, int64_t devices_per_node, RankPartition& partition)
      : plan_(plan),
        devices_per_node_(devices_per_node),
        partition_(partition),
        stages_of_mesh_(plan.meshes().size()) {
    for (int s = 0; s < plan.message().stages_size(); ++s) {
      for (int mesh : plan.message().stages(s).meshes()) stages_of_mesh_[mesh].push_back(s);
    }
  }

  void Refine(const RankFeatures& features) {
    for (const auto& [mesh, axes] : features.groups) AddGroups(mesh, axes, /*by_node_too=*/false);
    for (const auto& [sharding, axes, shift] : features.shifts) {
      AddLinks(sharding, sharding, ShiftLinks(plan_.shardings()[sharding], axes, shift));
    }
    for (const auto& [from, to] : features.exchanges) AddExchange(from, to);
    for (bool is_stable = false; !is_stable;) {
      is_stable = true;
      for (Rule& rule : rules_) {
        const int classes = CountClasses(rule.meshes.first) + CountClasses(rule.meshes.second);
        if (std::exchange(rule.classes_seen, classes) == classes) continue;
        rule.split();
        is_stable = false;
      }
    }
  }

 private:
  struct Rule {
    std::pair<int, int> meshes;
    std::function<void()> split;
    // It has nothing new to say until its meshes have more.
    int classes_seen = 0;
  };

  int MeshOf(int sharding) const { return plan_.message().shardings(sharding).mesh(); }

  int CountClasses(int mesh) const {
    int count = 0;
    for (int stage : stages_of_mesh_[mesh]) count += partition_.ClassesIn(stage);
    return count;
  }

  void AddGroups(int mesh, const Axes& axes, bool by_node_too) {
    std::vector<Groups> groupings = {GroupsOf(plan_.meshes()[mesh], axes)};
    if (by_node_too) groupings.push_back(NodeMates(groupings.front(), devices_per_node_));
    rules_.push_back({{mesh, mesh}, [this, groupings = std::move(groupings)] {
                        for (const Groups& groups : groupings) partition_.SplitByGroups(groups);
                      }});
  }

  void AddLinks(int from, int to, Links links) {
    rules_.push_back({{MeshOf(from), MeshOf(to)}, [this, from, to, links = std::move(links)] {
                        partition_.SplitByLinks(plan_.shardings()[from].mesh, links);
                        if (MeshOf(from) == MeshOf(to)) return;
                        partition_.SplitByLinks(plan_.shardings()[to].mesh, links);
                      }});
  }

  void AddExchange(int from_index, int to_index) {
    const Sharding& from = plan_.shardings()[from_index];
    const Sharding& to = plan_.shardings()[to_index];
    const int mesh = MeshOf(from_index);
    if (from.mesh == to.mesh) {
      // In an all-to-all, the classes of two ranks say what passes between them, so its many
      // messages need no listing.
      const ExchangePattern pattern(from, to);
      if (!pattern.IsAmongWholeGroups()) {
        AddLinks(from_index, to_index, LinksWithinMesh(from, to, pattern));
      } else if (exchange_groups_.emplace(mesh, pattern.axes()).second) {
        AddGroups(mesh, pattern.axes(), /*by_node_too=*/true);
      }
    } else if (!GoesStraight(plan_, from, to, stages_of_mesh_[mesh])) {
      AddLinks(from_index, to_index, LinksOf(from, to));
    } else if (twins_.insert(std::minmax({mesh, MeshOf(to_index)})).second) {
      rules_.push_back({{mesh, MeshOf(to_index)}, [this, &from, &to] {
                          partition_.SplitByTwins(from.mesh, to.mesh);
                          partition_.SplitByTwins(to.mesh, from.mesh);
                        }});
    }
  }

  const Plan& plan_;
  int64_t devices_per_node_;
  RankPartition& partition_;
  std::vector<std::vector<int>> stages_of_mesh_;
  std::vector<Rule> rules_;
  std::set<MeshAxes> exchange_groups_;
  std::set<std::pair<int, int>> twins_;
};

RankClasses ClassesOf(const Plan& plan, const RankFeatures& features, int64_t devices_per_node,
                      absl::Span<const int> node_labels = {}) {
  RankPartition partition(plan, devices_per_node);
  if (!node_labels.empty()) {
    partition.Split(RankClasses::EveryRank(plan).representatives, [&](int64_t rank, Key& key) {
      key.push_back(node_labels[rank / devices_per_node]);
    });
  }
  SplitByShapes(plan, features, partition);
  Refiner(plan, devices_per_node, partition).Refine(features);
  return partition.Classes();
}

}  // namespace

RankClasses RankClasses::Of(const Plan& plan, int64_t devices_per_node) {
  return ClassesOf(plan, RankFeatures(plan, /*with_startup=*/true), devices_per_node);
}

RankClasses RankClasses::OfStep(const Plan& plan, int64_t devices_per_node,
                                absl::Span<const int> node_labels) {
  return ClassesOf(plan, RankFeatures(plan, /*with_startup=*/false), devices_per_node, node_labels);
}

RankClasses RankClasses::EveryRank(const Plan& plan) {
  RankClasses classes{std::vector<int>(plan.world_size()), std::vector<int64_t>(plan.world_size())};
  absl::c_iota(classes.class_of_rank, 0);
  absl::c_iota(classes.representatives, 0);
  return classes;
}

}  // namespace apcc::plan
