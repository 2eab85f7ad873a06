#include "compiler/profile/outline.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"

namespace apcc::profile {
namespace {

using Kind = OutlineEntry::Kind;

// Two layers are as quickly read as one.
constexpr size_t kFewestFolded = 3;

std::optional<int64_t> NumberOf(const Module& module) {
  uint32_t number = 0;
  return absl::SimpleAtoi(module.name(), &number) ? std::optional<int64_t>(number) : std::nullopt;
}

void Scale(Times& times, double factor) {
  for (double* seconds : {&times.forward, &times.backward, &times.update, &times.communication}) {
    *seconds *= factor;
  }
}

class Outliner {
 public:
  Outliner(const Profile& profile, const ProfileOptions& options, bool fold)
      : profile_(profile), tree_(profile.tree), options_(options), fold_(fold) {}

  std::vector<OutlineEntry> Finish() && {
    Visit(EntryOf({ModuleTree::kRoot}, &Module::total));
    return std::move(entries_);
  }

 private:
  void Visit(const OutlineEntry& entry) {
    entries_.push_back(entry);
    if (entry.depth >= options_.depth) return;
    std::vector<OutlineEntry> children = ChildrenOf(entry.modules);
    const std::optional<OutlineEntry> others = KeepTop(children);
    for (const OutlineEntry& child : children) Visit(child);
    if (others) entries_.push_back(*others);
    OutlineEntry own = EntryOf(entry.modules, &Module::own);
    if (children.empty() || (own.costs.forward == Work() && SecondsOf(profile_, own.costs) == 0)) {
      return;
    }
    own.kind = Kind::kOwnOps;
    ++own.depth;
    entries_.push_back(std::move(own));
  }

  // The `parents` are alike, so their children correspond.
  std::vector<OutlineEntry> ChildrenOf(const std::vector<int>& parents) const {
    const std::vector<int>& children = tree_[parents.front()].children;
    std::vector<OutlineEntry> entries;
    for (size_t first = 0, end = 0; first < children.size(); first = end) {
      end = first + 1;
      while (fold_ && end < children.size() && Follows(children[end - 1], children[end])) ++end;
      if (end - first < kFewestFolded) end = first + 1;
      if (tree_[children[first]].ignored) continue;
      std::vector<int> modules;
      for (const int parent : parents) {
        for (size_t i = first; i < end; ++i) modules.push_back(tree_[parent].children[i]);
      }
      entries.push_back(EntryOf(std::move(modules), &Module::total));
      entries.back().repeats = static_cast<int>(end - first);
    }
    return entries;
  }

  bool Follows(int earlier, int later) const {
    const std::optional<int64_t> number = NumberOf(tree_[earlier]);
    return number && NumberOf(tree_[later]) == *number + 1 && AreAlike(earlier, later);
  }

  // The last layer's backward pass lacks an addition of gradients, which is not worth its own
  // lines.
  bool AreAlike(int first, int second) const {
    const Module& a = tree_[first];
    const Module& b = tree_[second];
    return a.class_name == b.class_name && a.ignored == b.ignored &&
           a.parameter_count == b.parameter_count && a.trained_count == b.trained_count &&
           a.total.forward == b.total.forward && a.total.backward.macs == b.total.backward.macs &&
           a.total.activation_bytes == b.total.activation_bytes &&
           std::ranges::equal(a.children, b.children, [&](int x, int y) {
             return tree_[x].name() == tree_[y].name() && AreAlike(x, y);
           });
  }

  OutlineEntry EntryOf(std::vector<int> modules, Costs Module::* field) const {
    const Module& first = tree_[modules.front()];
    OutlineEntry entry{.depth = first.depth, .modules = std::move(modules)};
    entry.instances = static_cast<int>(entry.modules.size());
    for (const int module : entry.modules) entry.costs += tree_[module].*field;
    const double share = 1.0 / entry.instances;
    Scale(entry.costs.estimated, share);
    Scale(entry.costs.measured, share);
    entry.costs.measured_rank_seconds *= share;
    entry.costs.forward = (first.*field).forward;
    entry.costs.backward = (first.*field).backward;
    entry.costs.activation_bytes = (first.*field).activation_bytes;
    entry.parameter_count = field == &Module::total ? first.parameter_count : OwnParameters(first);
    return entry;
  }

  int64_t OwnParameters(const Module& module) const {
    int64_t count = 0;
    for (const int parameter : module.parameters) count += tree_.parameters()[parameter].elements;
    return count;
  }

  // Sorts the children, slowest first, and gives the sum of those that it removes.
  std::optional<OutlineEntry> KeepTop(std::vector<OutlineEntry>& children) const {
    if (!options_.top) return std::nullopt;
    std::ranges::stable_sort(children, std::greater(), [&](const OutlineEntry& child) {
      return child.repeats * SecondsOf(profile_, child.costs);
    });
    if (std::ssize(children) <= *options_.top) return std::nullopt;
    OutlineEntry others{.kind = Kind::kOthers, .depth = children.front().depth, .repeats = 0};
    others.instances = children.front().instances / children.front().repeats;
    for (const OutlineEntry& child : absl::MakeConstSpan(children).subspan(*options_.top)) {
      others.modules.push_back(child.modules.front());
      others.repeats += child.repeats;
      others.parameter_count += child.repeats * child.parameter_count;
      for (int i = 0; i < child.repeats; ++i) others.costs += child.costs;
    }
    children.resize(*options_.top);
    return others;
  }

  const Profile& profile_;
  const ModuleTree& tree_;
  const ProfileOptions& options_;
  bool fold_;
  std::vector<OutlineEntry> entries_;
};

}  // namespace

std::vector<OutlineEntry> Outline(const Profile& profile, const ProfileOptions& options,
                                  bool fold) {
  return Outliner(profile, options, fold).Finish();
}

}  // namespace apcc::profile
