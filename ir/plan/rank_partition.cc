#include "ir/plan/rank_partition.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace apcc::plan {

RankPartition::RankPartition(const Plan& plan, int64_t devices_per_node)
    : plan_(plan),
      devices_per_node_(devices_per_node),
      class_of_rank_(plan.world_size()),
      classes_in_stage_(plan.message().stages_size(), 1),
      class_count_(plan.message().stages_size()) {
  for (int64_t rank = 0; rank < std::ssize(class_of_rank_); ++rank) {
    class_of_rank_[rank] = plan.StageOf(rank);
  }
}

RankClasses RankPartition::Classes() const {
  RankClasses classes;
  std::vector<int> numbers(class_count_, -1);
  for (int64_t rank = 0; rank < std::ssize(class_of_rank_); ++rank) {
    int& number = numbers[class_of_rank_[rank]];
    if (number < 0) {
      number = static_cast<int>(classes.representatives.size());
      classes.representatives.push_back(rank);
    }
    classes.class_of_rank.push_back(number);
  }
  return classes;
}

void RankPartition::Split(absl::Span<const int64_t> ranks,
                          absl::FunctionRef<void(int64_t rank, Key&)> describe) {
  absl::flat_hash_map<Key, int> ids;
  // The first part of a class keeps its number.
  absl::flat_hash_set<int> continued;
  std::vector<int> finer;
  finer.reserve(ranks.size());
  Key key;
  Key last_key;
  for (int64_t rank : ranks) {
    key.assign(1, class_of_rank_[rank]);
    describe(rank, key);
    if (key == last_key) {
      finer.push_back(finer.back());
      continue;
    }
    const auto [entry, is_new] = ids.try_emplace(key, class_of_rank_[rank]);
    if (is_new && !continued.insert(entry->second).second) {
      entry->second = class_count_++;
      ++classes_in_stage_[plan_.StageOf(rank)];
    }
    finer.push_back(entry->second);
    std::swap(key, last_key);
  }
  for (size_t i = 0; i < ranks.size(); ++i) class_of_rank_[ranks[i]] = finer[i];
}

void RankPartition::SplitOn(const Mesh& mesh,
                            absl::FunctionRef<int64_t(const Coordinates&)> property) {
  Split(mesh.ranks(),
        [&](int64_t rank, Key& key) { key.push_back(property(mesh.CoordinatesOf(rank))); });
}

void RankPartition::SplitByGroups(const Groups& groups) {
  absl::flat_hash_map<std::pair<Key, Key>, int64_t> kinds;
  std::vector<int64_t> ranks;
  std::vector<int64_t> kind_of_each;
  std::pair<Key, Key> description;
  auto& [members, spread] = description;
  for (const std::vector<int64_t>& group : groups) {
    members.clear();
    for (int64_t rank : group) members.push_back(class_of_rank_[rank]);
    std::ranges::sort(members);
    spread = SpreadOf(group);
    ranks.insert(ranks.end(), group.begin(), group.end());
    kind_of_each.resize(ranks.size(), kinds.try_emplace(description, kinds.size()).first->second);
  }
  if (kinds.size() == 1) return;
  size_t next = 0;
  Split(ranks, [&](int64_t, Key& key) { key.push_back(kind_of_each[next++]); });
}

void RankPartition::SplitByLinks(const Mesh& mesh, const Links& links) {
  Split(mesh.ranks(), [&](int64_t rank, Key& key) {
    const auto found = links.find(rank);
    if (found == links.end()) return;
    std::vector<std::array<int64_t, 3>> ends;
    for (const Link& link : found->second) {
      ends.push_back({class_of_rank_[link.peer], link.count, Distance(rank, link.peer)});
    }
    std::ranges::sort(ends);
    for (const auto& end : ends) key.insert(key.end(), end.begin(), end.end());
  });
}

void RankPartition::SplitByTwins(const Mesh& mesh, const Mesh& other) {
  auto twin = other.ranks().begin();
  Split(mesh.ranks(), [&](int64_t rank, Key& key) {
    key.push_back(class_of_rank_[*twin]);
    key.push_back(Distance(rank, *twin++));
  });
}

int64_t RankPartition::Distance(int64_t a, int64_t b) const {
  return (a == b ? 0 : 1) + (a / devices_per_node_ == b / devices_per_node_ ? 0 : 1);
}

RankPartition::Key RankPartition::SpreadOf(absl::Span<const int64_t> group) const {
  Key nodes;
  nodes.reserve(group.size());
  for (int64_t rank : group) nodes.push_back(rank / devices_per_node_);
  std::ranges::sort(nodes);
  Key sizes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (i == 0 || nodes[i] != nodes[i - 1]) sizes.push_back(0);
    ++sizes.back();
  }
  std::ranges::sort(sizes);
  return sizes;
}

}  // namespace apcc::plan
