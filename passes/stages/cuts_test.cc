#include "passes/stages/cuts.h"

#include <algorithm>
#include <random>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/stages/stage_meshes.h"

namespace apcc::stages {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kAmple = int64_t{1} << 40;

// Each layer reads the one before it.
Chain ChainOf(const std::vector<int64_t>& times, int64_t transfer = 0) {
  Chain chain;
  for (int i = 0; i < std::ssize(times); ++i) {
    chain.layers.push_back({.time = times[i]});
    if (i > 0) chain.links.push_back({.from = i - 1, .readers = {i}, .time = transfer});
  }
  return chain;
}

std::vector<int> Bounds(const Chain& chain, const Workers& workers) {
  return FindCuts(chain, workers).value_or(Cuts{}).bounds;
}

// From the definitions, one link and one layer at a time. Null if a layer is not where it is put.
std::optional<Score> PlainScore(const Chain& chain, const Workers& workers,
                                const std::vector<int>& bounds) {
  Score score{.peak_bytes = workers.memory_bytes};
  std::vector<int64_t> times(workers.count);
  std::vector<int64_t> bytes(workers.count);
  for (int stage = 0; stage + 1 < std::ssize(bounds); ++stage) {
    auto is_here = [&](int layer) { return layer >= bounds[stage] && layer < bounds[stage + 1]; };
    int64_t& held = bytes[stage % workers.count];
    int64_t time = 0;
    int64_t passing = 0;
    for (int i = bounds[stage]; i < bounds[stage + 1]; ++i) {
      const Layer& layer = chain.layers[i];
      if (layer.stage && layer.stage != stage) return std::nullopt;
      time += layer.time;
      held += layer.lasting_bytes + (workers.in_flight[stage] * layer.kept_bytes);
      passing = std::max(passing, layer.passing_bytes);
    }
    held += passing;
    int64_t in = 0;
    int64_t out = 0;
    for (const Link& link : chain.links) {
      if (is_here(link.from) && !std::ranges::all_of(link.readers, is_here)) out += link.time;
      if (is_here(link.from) || std::ranges::none_of(link.readers, is_here)) continue;
      in += link.time;
      held += link.lasting_bytes + (workers.in_flight[stage] * link.kept_bytes);
    }
    time += std::max(in, out);
    times[stage % workers.count] += time;
    score.slowest_stage = std::max(score.slowest_stage, time);
    score.imbalance += __int128{time} * time;
    score.transfer_time += std::max(in, out);
  }
  score.peak_bytes = std::max(score.peak_bytes, std::ranges::max(bytes));
  score.slowest_worker = std::ranges::max(times);
  return score;
}

std::optional<Score> BestOfAll(const Chain& chain, const Workers& workers) {
  const int layers = static_cast<int>(chain.layers.size());
  std::optional<Score> best;
  for (int mask = 0; mask < 1 << (layers - 1); ++mask) {
    std::vector<int> bounds = {0};
    for (int layer = 1; layer <= layers; ++layer) {
      if (layer == layers || ((mask >> (layer - 1)) & 1) != 0) bounds.push_back(layer);
    }
    if (bounds.size() != workers.in_flight.size() + 1) continue;
    const std::optional<Score> score = PlainScore(chain, workers, bounds);
    if (score && (!best || *score < *best)) best = score;
  }
  return best;
}

std::pair<Chain, Workers> RandomProblem(int seed, int virtual_stages) {
  std::mt19937 random(seed);
  auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Workers workers{2 + below(virtual_stages == 1 ? 4 : 2), 40 + below(400)};
  const int stages = workers.count * virtual_stages;
  for (int stage = 0; stage < stages; ++stage) workers.in_flight.push_back(stages - stage);
  const int layers = stages + below(13 - stages);
  // Few distinct times make ties.
  const int spread = below(2) == 0 ? 3 : 100;
  Chain chain;
  int pin = 0;
  for (int i = 0; i < layers; ++i) {
    chain.layers.push_back({1 + below(spread), below(30), below(10), below(20)});
    if (below(12) == 0) chain.layers.back().stage = pin = std::max(pin, below(stages));
    Link link{i, {}, below(1 + (spread / 3)), below(5), below(3)};
    for (int reader = i + 1; reader < layers; ++reader) {
      if (reader == i + 1 || below(8) == 0) link.readers.push_back(reader);
    }
    if (!link.readers.empty()) chain.links.push_back(link);
  }
  return {chain, workers};
}

class ExhaustiveTest : public testing::TestWithParam<int> {};

TEST_P(ExhaustiveTest, TheCutsEqualThoseOfAnExhaustiveSearch) {
  int fitting = 0;
  int too_large = 0;
  int impossible = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    const auto [chain, workers] = RandomProblem(seed, GetParam());
    const std::optional<Score> best = BestOfAll(chain, workers);
    const std::optional<Cuts> cuts = FindCuts(chain, workers);
    ASSERT_EQ(cuts.has_value(), best.has_value());
    if (!cuts) {
      ++impossible;
      continue;
    }
    ASSERT_TRUE(PlainScore(chain, workers, cuts->bounds) == best);
    ASSERT_TRUE(cuts->score == best);
    ++(cuts->score.peak_bytes > workers.memory_bytes ? too_large : fitting);
  }
  EXPECT_GT(std::min({fitting, too_large, impossible}), 20);
}

INSTANTIATE_TEST_SUITE_P(VirtualStages, ExhaustiveTest, testing::Values(1, 2, 3));

TEST(CutsTest, EqualLayersGiveEqualStagesHoweverSlowTheLinks) {
  for (const int64_t transfer : {0, 5, 1000}) {
    const Chain chain = ChainOf(std::vector<int64_t>(16, 10), transfer);
    EXPECT_THAT(Bounds(chain, {4, kAmple, {4, 3, 2, 1}}), ElementsAre(0, 4, 8, 12, 16));
    EXPECT_THAT(Bounds(chain, {4, kAmple, std::vector(8, 1)}),
                ElementsAre(0, 2, 4, 6, 8, 10, 12, 14, 16));
  }
}

TEST(CutsTest, AHeavyHeadTakesThePlaceOfLayers) {
  EXPECT_THAT(Bounds(ChainOf({1, 1, 1, 1, 1, 1, 1, 3}), {2, kAmple, {2, 1}}), ElementsAre(0, 5, 8));
}

TEST(CutsTest, TheStageWithMoreInFlightGivesUpLayersToFit) {
  Chain chain = ChainOf(std::vector<int64_t>(6, 10));
  for (Layer& layer : chain.layers) layer.kept_bytes = 1;
  EXPECT_THAT(Bounds(chain, {2, 6, {2, 1}}), ElementsAre(0, 3, 6));
  EXPECT_THAT(Bounds(chain, {2, 5, {2, 1}}), ElementsAre(0, 2, 6));
  // Nothing fits, and this needs the least.
  EXPECT_THAT(Bounds(chain, {2, 1, {2, 1}}), ElementsAre(0, 2, 6));
}

TEST(CutsTest, SpareLayersOfALongChainGoToDifferentWorkers) {
  const Workers workers{32, kAmple, std::vector(128, 1)};
  const Cuts cuts = FindCuts(ChainOf(std::vector<int64_t>(320, 1)), workers).value_or(Cuts{});
  EXPECT_EQ(cuts.score.slowest_stage, 3);
  EXPECT_EQ(cuts.score.slowest_worker, 10);
}

TEST(CutsTest, MoreStagesThanLayersHaveNoCuts) {
  EXPECT_FALSE(FindCuts(ChainOf({1, 1}), {3, kAmple, {3, 2, 1}}));
}

TEST(StageMeshesTest, AnInnerAxisMayHoldTheStages) {
  const Mesh mesh = Mesh::Create("mesh", {{"dp", 2}, {"pp", 2}, {"tp", 2}}).value();
  proto::Pipeline pipeline;
  pipeline.set_axis("pp");
  pipeline.set_schedule(proto::Pipeline::INTERLEAVED);
  const std::vector<Mesh> meshes = StageMeshes(mesh, pipeline);
  ASSERT_EQ(meshes.size(), 4);
  EXPECT_THAT(meshes[0].ranks(), ElementsAre(0, 1, 4, 5));
  EXPECT_THAT(meshes[3].ranks(), ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(meshes[3].axes(), ElementsAre(Mesh::Axis{"dp", 2}, Mesh::Axis{"tp", 2}));
  EXPECT_EQ(meshes[1].ranks(), meshes[3].ranks());
  EXPECT_NE(meshes[1], meshes[3]);
}

}  // namespace
}  // namespace apcc::stages
