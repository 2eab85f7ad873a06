#include "passes/reshard/reshard_plan.h"

#include <map>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/axis_sets.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using Kind = ReshardStep::Kind;

Cluster Machines() { return *Cluster::Preset("h100:2x8", 16); }

std::vector<Kind> Steps(std::string_view axes, std::string_view from, std::string_view to) {
  const Mesh mesh = *Mesh::Create("m", *ParseMeshAxes(axes));
  std::vector<Kind> kinds;
  for (const ReshardStep& step :
       PlanReshard(*ParseSharding(mesh, from), *ParseSharding(mesh, to), 4, Machines()).steps) {
    kinds.push_back(step.kind);
  }
  return kinds;
}

TEST(ReshardPlanTest, UsesTheCollectiveThatFits) {
  EXPECT_THAT(Steps("a=2", "[4, 4]", "[4{a}, 4]"), ElementsAre(Kind::kSlice));
  EXPECT_THAT(Steps("a=2", "[4, 4{a}]", "[4, 4]"), ElementsAre(Kind::kAllGather));
  EXPECT_THAT(Steps("a=2", "[4, 4] sum{a}", "[4, 4]"), ElementsAre(Kind::kAllReduce));
  EXPECT_THAT(Steps("a=2", "[4, 4] sum{a}", "[4, 4{a}]"), ElementsAre(Kind::kReduceScatter));
  EXPECT_THAT(Steps("a=2,b=2", "[4, 4] sum{a}", "[4{b}, 4]"),
              ElementsAre(Kind::kSlice, Kind::kAllReduce));
  EXPECT_THAT(Steps("a=2,b=2", "[4, 4] sum{a+b}", "[4{a}, 4]"),
              ElementsAre(Kind::kReduceScatter, Kind::kAllReduce));
}

TEST(ReshardPlanTest, NeverGathersOnTheWayToAShardedLayout) {
  EXPECT_THAT(Steps("x=4,y=2", "[16{y}, 16, 16{x}]", "[16, 16{x+y}, 16]"),
              ElementsAre(Kind::kExchange));
}

// For each rank and element, the set of original partial terms that it has summed, as bits.
using Holdings = std::map<int64_t, std::map<int64_t, uint64_t>>;

// Applies what the step's collective can do, knowing nothing of layouts but who holds what.
Holdings Apply(const Holdings& held, const Sharding& from, const ReshardStep& step) {
  const Sharding& to = step.result;
  const bool reduces = step.kind == Kind::kAllReduce || step.kind == Kind::kReduceScatter;
  Axes axes;
  if (reduces) axes = AxesNotIn(from.partial, to.partial);
  if (step.kind == Kind::kAllGather) axes = AxesNotIn(from.SplitAxes(), to.SplitAxes());
  Holdings next;
  for (int64_t rank : to.mesh.ranks()) {
    const std::vector<int64_t> peers =
        step.kind == Kind::kExchange ? from.mesh.ranks() : from.mesh.Group(rank, axes);
    next[rank];
    for (int64_t element : HeldBy(to, rank)) {
      uint64_t& terms = next[rank][element];
      for (int64_t peer : peers) {
        if (!held.at(peer).contains(element)) continue;
        const uint64_t theirs = held.at(peer).at(element);
        EXPECT_FALSE(reduces && (terms & theirs) != 0) << "a term is counted twice";
        terms = reduces ? terms | theirs : theirs;
      }
    }
  }
  return next;
}

TEST(ReshardPlanTest, EveryPathEndsWithEachTermSummedOnce) {
  std::mt19937 random(4);
  const Mesh mesh = *Mesh::Create("m", {{"a", 3}, {"b", 4}});
  const Mesh other = *Mesh::Create("n", {{"b", 4}}, {11, 12, 13, 14});
  for (int trial = 0; trial < 1500; ++trial) {
    const Shape shape = {1 + Below(random, 12), 1 + Below(random, 8)};
    Sharding current = RandomSharding(random, mesh, shape, /*allow_partial=*/true);
    const Sharding to = RandomSharding(random, Below(random, 4) == 0 ? other : mesh, shape);
    SCOPED_TRACE(FormatSharding(current) + " to " + FormatSharding(to));
    const uint64_t all_terms = (uint64_t{1} << GroupSize(current.partial)) - 1;
    Holdings held;
    for (int64_t rank : mesh.ranks()) {
      held[rank];
      const int64_t term = IndexAlong(mesh.CoordinatesOf(rank), current.partial);
      for (int64_t element : HeldBy(current, rank)) held[rank][element] = uint64_t{1} << term;
    }
    for (const ReshardStep& step : PlanReshard(current, to, 1 << 20, Machines()).steps) {
      held = Apply(held, current, step);
      current = step.result;
    }
    ASSERT_EQ(current, to);
    for (const auto& [rank, elements] : held) {
      for (const auto& [element, terms] : elements) ASSERT_EQ(terms, all_terms);
    }
  }
}

}  // namespace
}  // namespace apcc
