#include "compiler/job/job.h"
#include "compiler/sweep/candidates.h"
#include "compiler/sweep/results.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"

namespace apcc::sweep {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;

auto Named(const std::string& name, std::optional<double> price = std::nullopt) {
  return testing::AllOf(Field(&Candidate::name, name),
                        Field(&Candidate::price_per_device_hour, price));
}

auto Refused(const std::string& message) {
  return StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(message));
}

TEST(CandidatesTest, ABarePresetTakesEachSizeAndTheLastPriceWins) {
  const Request request{.clusters = {"h100", "a100:2x4", "h100:2x8", "b200:1x8"},
                        .sizes = {4, 16},
                        .prices = {{"?", 0}}};
  EXPECT_THAT(CandidatesOf({}, request), Refused("no cluster of the sweep"));
  EXPECT_THAT(*CandidatesOf({}, {request.clusters, request.sizes, {{"*100", 1}, {"h100:2x8", 3}}}),
              ElementsAre(Named("h100:1x4", 1), Named("h100:2x8", 3), Named("a100:2x4", 1),
                          Named("b200:1x8")));
}

TEST(CandidatesTest, ResizesTheJobsOwnCluster) {
  proto::Job job;
  *job.mutable_custom_cluster() = Cluster::Preset("a100:2x4", 1)->message();
  job.mutable_custom_cluster()->set_name("mine");
  const std::vector<Candidate> candidates = *CandidatesOf(job, {.sizes = {2, 32}});
  ASSERT_THAT(candidates, ElementsAre(Named("mine:1x2"), Named("mine:8x4")));
  EXPECT_EQ(ClusterOf(candidates[1].job, 1)->devices(), 32);

  job.mutable_custom_cluster()->add_more_nodes()->set_nodes(1);
  EXPECT_THAT(*CandidatesOf(job, {}), ElementsAre(Named("mine:3x4")));
  EXPECT_THAT(CandidatesOf(job, {.sizes = {32}}), Refused("several kinds of nodes"));
}

TEST(CandidatesTest, RefusesWhatHasNoMeaning) {
  EXPECT_THAT(CandidatesOf({}, {}), Refused("needs clusters"));
  EXPECT_THAT(CandidatesOf({}, {.clusters = {"h100"}}), Refused("has no size"));
  EXPECT_THAT(CandidatesOf({}, {.clusters = {"h100"}, .sizes = {12}}), Refused("no whole number"));
  EXPECT_THAT(CandidatesOf({}, {.clusters = {"h100:1x8"}, .sizes = {16}}), Refused("no effect"));
  EXPECT_THAT(CandidatesOf({}, {.clusters = {"h101"}, .sizes = {8}}), Refused("h101"));
}

// 43,200 steps of 2 s are a day: 24 * 16 device-hours, at 3 each. Those of 8 s are 4 days.
TEST(ResultsTest, TabulatesTheRun) {
  const Results results{
      .steps = 43'200,
      .rows = {
          {.cluster = {"a", "a:2x8", 16, 3}, .layout = "dp=16", .estimate = {.step_seconds = 2}},
          {.cluster = {"b", "b:1x8", 8, 1}, .layout = "dp=8", .estimate = {.step_seconds = 8}},
          {.cluster = {"c", "c:1x1", 1, 0},
           .estimate = {.peak_memory_bytes = 9, .device_memory_bytes = 5, .fits = false}}}};
  const std::string table = ResultsTable(results);
  EXPECT_THAT(table, testing::ContainsRegex("dp=16 +16 +2.00 s +0.0% +384 +1.00 +1152\n"));
  EXPECT_THAT(table, testing::ContainsRegex("needs 9 B of 5 B +1 +- +- +- +- +-\n"));
  EXPECT_THAT(table, HasSubstr("Fastest: a:2x8\nCheapest: b:1x8\n"));
  EXPECT_THAT(ResultsJson(results),
              HasSubstr(R"("device_hours":768,"days":4,"price":1,"cost":768,)"));
  EXPECT_THAT(ResultsJson(results), HasSubstr(R"("price":0,"cost":null,"layout":"","mesh":{},)"));
  EXPECT_EQ(ResultsJson({}), R"({"model":"","steps":1,"rows":[],"fastest":null,"cheapest":null})");
}

}  // namespace
}  // namespace apcc::sweep
