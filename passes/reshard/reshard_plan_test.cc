#include "passes/reshard/reshard_plan.h"

#include <algorithm>
#include <iostream>
#include <map>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"
#include "ir/layout/transfer.h"
#include "ir/plan/axis_parts.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using Kind = ReshardStep::Kind;

Cluster Machines() { return *Cluster::Preset("h100:2x8", 16); }

std::vector<Kind> KindsOf(const ReshardPlan& plan) {
  std::vector<Kind> kinds;
  kinds.reserve(plan.steps.size());
  for (const ReshardStep& step : plan.steps) kinds.push_back(step.kind);
  return kinds;
}

std::vector<Kind> Steps(std::string_view axes, std::string_view from, std::string_view to) {
  const Mesh mesh = *Mesh::Create("m", *ParseMeshAxes(axes));
  ReshardPlanner planner(Machines());
  return KindsOf(planner.Plan(*ParseSharding(mesh, from), *ParseSharding(mesh, to), 4));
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
  EXPECT_THAT(Steps("a=3,b=2", "[5{a}, 4, 3{b}]", "[5, 4{a}, 3{b}]"), ElementsAre(Kind::kAllToAll));
  EXPECT_THAT(Steps("a=2,b=2", "[4{a}, 4{b}]", "[4{b}, 4{a}]"), ElementsAre(Kind::kPermute));
  EXPECT_THAT(Steps("a=2,b=2", "[4{a}, 4]", "[4, 4{b}]"),
              ElementsAre(Kind::kSlice, Kind::kAllGather));
  EXPECT_THAT(Steps("a=4", "[4{a}]", "[4{a(2@2)}]"), ElementsAre(Kind::kAllGather));
}

// What a plan does on one tensor, found from every rank's regions and not from the planner's
// prices.
struct Measured {
  // Summed over the steps, on the rank for which that is most.
  double received = 0;
  double over_network = 0;
  int64_t largest_shard = 0;
};

int64_t Shared(const Sharding& a, int64_t a_rank, const Sharding& b, int64_t b_rank) {
  return RegionElements(LocalOverlap(ShardRegion(a, a.mesh.CoordinatesOf(a_rank)),
                                     ShardRegion(b, b.mesh.CoordinatesOf(b_rank))));
}

int64_t Lacked(const Sharding& from, const Sharding& to, int64_t rank) {
  return Shared(to, rank, to, rank) - (from.mesh.Contains(rank) ? Shared(from, rank, to, rank) : 0);
}

// In elements, for layouts that are not partial, with eight ranks to a node.
Measured Measure(const Sharding& from, const ReshardPlan& plan) {
  Measured measured;
  std::map<int64_t, double> received;
  std::map<int64_t, double> over_network;
  const Sharding* before = &from;
  for (const ReshardStep& step : plan.steps) {
    const Sharding& after = step.result;
    for (int64_t rank : after.mesh.ranks()) {
      measured.largest_shard = std::max(measured.largest_shard, Shared(after, rank, after, rank));
      if (step.kind == Kind::kSlice) EXPECT_EQ(Lacked(*before, after, rank), 0);
      for (const Message& message : ExchangeReceives(*before, after, rank)) {
        const auto count = static_cast<double>(message.count);
        if (message.peer != rank) received[rank] += count;
        if (message.peer / 8 != rank / 8) over_network[rank] += count;
      }
      measured.received = std::max(measured.received, received[rank]);
      measured.over_network = std::max(measured.over_network, over_network[rank]);
    }
    before = &after;
  }
  return measured;
}

// Each axis is unused or splits one dimension, in every order.
std::vector<Sharding> AllLayouts(const Mesh& mesh, const Shape& shape) {
  std::vector<std::vector<Axes>> choices = {std::vector<Axes>(shape.size())};
  for (int axis = 0; axis < std::ssize(mesh.axes()); ++axis) {
    for (const std::vector<Axes>& without : std::vector(choices)) {
      for (size_t d = 0; d < shape.size(); ++d) {
        for (size_t place = 0; place <= without[d].size(); ++place) {
          Axes& axes = choices.emplace_back(without)[d];
          axes.insert(axes.begin() + place, mesh.WholeAxis(axis));
        }
      }
    }
  }
  std::vector<Sharding> layouts;
  for (const std::vector<Axes>& choice : choices) {
    Sharding& layout = layouts.emplace_back(Sharding{mesh});
    for (size_t d = 0; d < shape.size(); ++d) {
      layout.dims.emplace_back(DimLayout::Factors{{shape[d], choice[d]}});
    }
  }
  return layouts;
}

using Pairs = std::vector<std::pair<Sharding, Sharding>>;

void ExpectLittleMoreThanIsLacked(std::string_view title, const Pairs& pairs) {
  ReshardPlanner planner(*Cluster::Preset("h100:1x8", 8));
  double received = 0;
  double lacked = 0;
  double worst = 0;
  for (const auto& [from, to] : pairs) {
    SCOPED_TRACE(FormatSharding(from) + " to " + FormatSharding(to));
    const ReshardPlan& plan = planner.Plan(from, to, 4);
    const Measured measured = Measure(from, plan);
    int64_t most = 0;
    for (int64_t rank : to.mesh.ranks()) most = std::max(most, Lacked(from, to, rank));
    EXPECT_EQ(plan.bytes_received, 4 * measured.received);
    EXPECT_LE(measured.largest_shard,
              std::max(from.LargestShardElements(), to.LargestShardElements()));
    received += measured.received;
    lacked += static_cast<double>(most);
    if (measured.received > 0)
      worst = std::max(worst, measured.received / static_cast<double>(most));
  }
  std::cout << title << ", " << pairs.size() << " pairs: received / lacked is " << received / lacked
            << " in total, and " << worst << " for the worst pair\n";
  EXPECT_LE(received / lacked, 1.1);
  EXPECT_LE(worst, 1.1);
}

TEST(ReshardPlanTest, TheBusiestRankReceivesWhatItLacks) {
  const Shape shape = {1024, 1024, 1024};
  const std::vector<Sharding> flat = AllLayouts(*Mesh::Create("m", {{"x", 2}, {"y", 4}}), shape);
  Pairs pairs;
  for (const Sharding& from : flat) {
    for (const Sharding& to : flat) pairs.emplace_back(from, to);
  }
  ExpectLittleMoreThanIsLacked("2x4", pairs);

  const std::vector<Sharding> cube =
      AllLayouts(*Mesh::Create("m", {{"x", 2}, {"y", 2}, {"z", 2}}), shape);
  std::mt19937 random(1);
  pairs.clear();
  while (pairs.size() < 1000) {
    const Sharding& from = cube[Below(random, std::ssize(cube))];
    pairs.emplace_back(from, cube[Below(random, std::ssize(cube))]);
  }
  ExpectLittleMoreThanIsLacked("2x2x2", pairs);
}

TEST(ReshardPlanTest, NeverGathersOnTheWayToAShardedLayout) {
  const Mesh mesh = *Mesh::Create("m", {{"x", 4}, {"y", 2}});
  const Sharding from = *ParseSharding(mesh, "[16{y}, 16, 16{x}]");
  ReshardPlanner planner(Machines());
  const ReshardPlan& plan = planner.Plan(from, *ParseSharding(mesh, "[16, 16{x+y}, 16]"), 4);
  EXPECT_THAT(KindsOf(plan), ElementsAre(Kind::kAllToAll));
  EXPECT_EQ(Measure(from, plan).largest_shard, 4096 / 8);
}

TEST(ReshardPlanTest, ReplicasShareTheSending) {
  // Left alone, the four ranks whose rows are wanted at their own y would send three shards each.
  const Mesh mesh = *Mesh::Create("m", {{"x", 4}, {"y", 2}});
  ReshardPlanner planner(Machines());
  const ReshardPlan& plan = planner.Plan(*ParseSharding(mesh, "[4096{x}, 4096]"),
                                         *ParseSharding(mesh, "[4096{y}, 4096]"), 4);
  ASSERT_THAT(KindsOf(plan), ElementsAre(Kind::kSlice, Kind::kExchange));
  for (int64_t rank : mesh.ranks()) {
    int64_t sent = 0;
    for (const Message& message : ExchangeSends(plan.steps[0].result, plan.steps[1].result, rank)) {
      if (message.peer != rank) sent += message.count;
    }
    EXPECT_LE(sent, 2 * 1024 * 4096);
  }
}

// On two nodes, with the axis `node` between them.
class SlowLinkTest : public testing::Test {
 protected:
  static constexpr double kElements = 4096.0 * 4096;

  const ReshardPlan& Plan(std::string_view from, std::string_view to) {
    return planner_.Plan(*ParseSharding(mesh_, from), *ParseSharding(mesh_, to), 4);
  }
  double OverNetwork(std::string_view from, std::string_view to) {
    return Measure(*ParseSharding(mesh_, from), Plan(from, to)).over_network;
  }

  Mesh mesh_ = *Mesh::Create("m", {{"node", 2}, {"gpu", 8}});
  ReshardPlanner planner_{Machines()};
};

TEST_F(SlowLinkTest, AnExchangeIsPricedByTheLinksThatItCrosses) {
  const ReshardPlan& inside = Plan("[4096{node+gpu}, 4096]", "[4096{node}, 4096{gpu}]");
  EXPECT_THAT(KindsOf(inside), ElementsAre(Kind::kAllToAll));
  EXPECT_DOUBLE_EQ(inside.seconds, Machines().ExchangeSeconds(4 * kElements / 16 * 7 / 8, false));
  const ReshardPlan& across = Plan("[4096{node+gpu}, 4096]", "[4096, 4096{node+gpu}]");
  EXPECT_THAT(KindsOf(across), ElementsAre(Kind::kAllToAll));
  EXPECT_DOUBLE_EQ(across.seconds, Machines().ExchangeSeconds(4 * kElements / 16 / 2, true));
}

TEST_F(SlowLinkTest, DataCrossesTheNetworkOnceAndThenSpreads) {
  // A node lacks a quarter of the tensor, and each of its ranks fetches an eighth of that.
  EXPECT_EQ(OverNetwork("[4096{node}, 4096]", "[4096, 4096{node}]"), kElements / 4 / 8);
  // For a small tensor, the second call costs more than it saves.
  EXPECT_THAT(KindsOf(Plan("[8{node}, 8]", "[8, 8{node}]")), ElementsAre(Kind::kAllToAll));
}

TEST_F(SlowLinkTest, ReplicasOnAnotherMeshShareOneCopy) {
  const Mesh first = *Mesh::Create("first", {{"gpu", 8}});
  const Mesh second = *Mesh::CreateStrided("second", {{"gpu", 8}}, 8, {});
  const Sharding from = Sharding::Replicated(first, {4096, 4096});
  const ReshardPlan& plan = planner_.Plan(from, Sharding::Replicated(second, {4096, 4096}), 4);
  EXPECT_THAT(KindsOf(plan), ElementsAre(Kind::kExchange, Kind::kAllGather));
  EXPECT_EQ(Measure(from, plan).over_network, kElements / 8);
}

TEST_F(SlowLinkTest, ReplicasShareAReductionBetweenNodes) {
  EXPECT_THAT(KindsOf(Plan("[4096, 4096] sum{node}", "[4096, 4096]")),
              ElementsAre(Kind::kSlice, Kind::kReduceScatter, Kind::kAllGather));
}

TEST_F(SlowLinkTest, ReducesInsideTheNodeFirstWhereThatIsFaster) {
  // One ring through all ranks has each node's whole network, which is nearly as fast as its links.
  EXPECT_THAT(KindsOf(Plan("[4096, 4096] sum{node+gpu}", "[4096, 4096]")),
              ElementsAre(Kind::kAllReduce));
  // Here a group has a quarter of it. The two halves of `dp` are in different nodes.
  mesh_ = *Mesh::Create("m", {{"dp", 4}, {"tp", 4}});
  const ReshardPlan& plan = Plan("[4096, 4096{tp}] sum{dp}", "[4096, 4096{tp}]");
  ASSERT_THAT(KindsOf(plan), ElementsAre(Kind::kReduceScatter, Kind::kAllReduce, Kind::kAllGather));
  EXPECT_EQ(FormatAxes(mesh_, plan.steps[0].result.partial), "dp(2@2)");
}

TEST(ReshardPlanTest, PlansForThirtyThousandRanks) {
  const Mesh mesh = *Mesh::Create("m", {{"dp", 3750}, {"tp", 8}});
  ReshardPlanner planner(*Cluster::Preset("h100", mesh.size()));
  const std::vector<Sharding> layouts = AllLayouts(mesh, {30000, 8192, 4096});
  for (const Sharding& from : layouts) {
    for (const Sharding& to : layouts) {
      const ReshardPlan& plan = planner.Plan(from, to, 2);
      ASSERT_EQ(plan.steps.empty() ? from : plan.steps.back().result, to);
    }
  }
}

// For each rank and element, the set of original partial terms that it has summed, as bits.
using Holdings = std::map<int64_t, std::map<int64_t, uint64_t>>;

// Applies what the step's collective can do, knowing nothing of layouts but who holds what.
Holdings Apply(const Holdings& held, const Sharding& from, const ReshardStep& step) {
  const Sharding& to = step.result;
  const bool reduces = step.kind == Kind::kAllReduce || step.kind == Kind::kReduceScatter;
  const bool exchanges = !reduces && step.kind != Kind::kSlice && step.kind != Kind::kAllGather;
  Axes axes;
  if (reduces) axes = PartsOutside(from.partial, to.partial);
  if (step.kind == Kind::kAllGather) axes = PartsOutside(from.SplitAxes(), to.SplitAxes());
  Holdings next;
  for (int64_t rank : to.mesh.ranks()) {
    const std::vector<int64_t> peers = exchanges ? from.mesh.ranks() : from.mesh.Group(rank, axes);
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
  ReshardPlanner planner(Machines());
  std::mt19937 random(4);
  const Mesh mesh = *Mesh::Create("m", {{"a", 3}, {"b", 4}});
  const Mesh other = *Mesh::Create("n", {{"b", 4}}, {11, 12, 13, 14});
  for (int trial = 0; trial < 3000; ++trial) {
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
    const int64_t limit = std::max(current.LargestShardElements(), to.LargestShardElements());
    for (const ReshardStep& step : planner.Plan(current, to, 1 << 20).steps) {
      ASSERT_TRUE(step.result.Validate().ok());
      ASSERT_LE(step.result.LargestShardElements(), limit);
      held = Apply(held, current, step);
      current = step.result;
    }
    ASSERT_EQ(current, to);
    for (const auto& [rank, elements] : held) {
      for (const auto& [element, terms] : elements) ASSERT_EQ(terms, all_terms);
    }
  }
}

TEST(ReshardPlanTest, GathersASmallWeightWithoutAnIrregularDetour) {
  const Mesh mesh = Mesh::Create("mesh", {{"dp", 6}, {"tp", 8}}).value();
  const Sharding shards{mesh, {DimLayout({Factor{25600, {mesh.WholeAxis(0)}}})}};
  ReshardPlanner planner(Cluster::Preset("a100:6x8", 48).value());
  for (const ReshardStep& step :
       planner.Plan(shards, Sharding::Replicated(mesh, {25600}), 2).steps) {
    EXPECT_NE(step.kind, ReshardStep::Kind::kExchange);
  }
}

}  // namespace
}  // namespace apcc
