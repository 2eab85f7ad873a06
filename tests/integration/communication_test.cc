// A plan's collectives and their histogram, against counts by hand.
#include "compiler/estimate/communication.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/estimate/report.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/names.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr char kSgd[] = "optimizer { kind: SGD } no_evaluation: true ";

Communication Explain(const plan::Plan& plan) {
  const Cluster cluster = Cluster::Create(plan.message().cluster()).value();
  return ExplainCommunication(plan, StepTrace::Simulate(plan, cluster).value());
}

// "forward all_gather of a+b over dp (2): 1 x 440".
std::vector<std::string> Lines(const Communication& communication) {
  std::vector<std::string> lines;
  for (const CollectiveCost& cost : communication.collectives) {
    auto name = [](std::string* out, const CollectiveCost::Value& value) { *out += value.name; };
    lines.push_back(absl::StrCat(StepPartName(cost.part), " ", plan::CollectiveName(cost.kind),
                                 " of ", absl::StrJoin(cost.values, "+", name), " over ",
                                 absl::StrJoin(cost.axes, "+"), " (", cost.ranks, "): ", cost.count,
                                 " x ", cost.bytes));
  }
  return lines;
}

TEST(StartupTest, ManyParametersShareBroadcasts) {
  ProgramBuilder b;
  std::string y = b.Input("x", proto::F32, {4, 2});
  for (int i = 0; i < 70; ++i) {
    y = b.Op("Add", {y, b.Parameter(absl::StrCat("w", i), {2}, NormalSource(1))});
  }
  b.Output(y);
  const proto::Job job = MakeJob("dp=3", {"x=dp,_"});
  std::vector<size_t> sizes;
  const plan::RankProgram rank = MustSpecialize(MustCompile(b.program(), job), 1);
  for (const plan::Instruction& broadcast : Collectives(rank.startup, proto::BROADCAST)) {
    sizes.push_back(broadcast.inputs.size());
  }
  EXPECT_THAT(sizes, ElementsAre(64, 6));
  ExpectMatchesOracle(b.program(), job);
}

proto::Program ThreeLayers() {
  ProgramBuilder b;
  std::string y = b.Input("x", proto::F32, {4, 10});
  for (const char* name : {"a", "b", "c"}) y = Linear(b, name, y, 10, 10);
  b.Output(MeanSquare(b, y), "loss");
  return b.program();
}

// A layer is 400 bytes of weights and 40 of biases. The backward pass needs no bias, no weight of
// the first layer, whose input has no gradient, and no second gather of the last.
TEST(CommunicationTest, ThreeLinearLayersUnderZero3) {
  const Communication communication = Explain(MustCompile(
      ThreeLayers(), MakeJob("dp=2", {"x=dp,_"}, absl::StrCat(kSgd, "zero { stage: 3 }"))));
  EXPECT_THAT(
      Lines(communication),
      UnorderedElementsAre(
          "forward all_gather of a.weight+a.bias over dp (2): 1 x 440",
          "forward all_gather of b.weight+b.bias over dp (2): 1 x 440",
          "forward all_gather of c.weight+c.bias over dp (2): 1 x 440",
          "backward all_gather of b.weight over dp (2): 1 x 400",
          "backward reduce_scatter of c.weight:gradient+c.bias:gradient over dp (2): 1 x 440",
          "backward reduce_scatter of b.weight:gradient+b.bias:gradient over dp (2): 1 x 440",
          "backward reduce_scatter of a.weight:gradient+a.bias:gradient over dp (2): 1 x 440",
          "forward all_reduce of loss over dp (2): 1 x 4",
          // The gradients' norm, for the log.
          "update all_reduce of optimizer over dp (2): 1 x 4"));

  ASSERT_EQ(communication.histogram.size(), 2);
  const MessageBin& scalars = communication.histogram[0];
  EXPECT_EQ(std::tuple(scalars.least_bytes, scalars.most_bytes, scalars.count, scalars.bytes),
            std::tuple(4, 7, 2, 8));
  const MessageBin& layers = communication.histogram[1];
  EXPECT_EQ(std::tuple(layers.least_bytes, layers.most_bytes, layers.count, layers.bytes),
            std::tuple(256, 511, 7, 6 * 440 + 400));
  EXPECT_THAT(layers.count_by_kind, UnorderedElementsAre(std::pair(proto::ALL_GATHER, 4),
                                                         std::pair(proto::REDUCE_SCATTER, 3)));
}

TEST(CommunicationTest, ExposedTimesAddUpToTheEstimates) {
  for (const char* overlap : {"", "no_overlap: true"}) {
    const plan::Plan plan =
        MustCompile(ResidualMlp(4, 4096, 256, 1024),
                    MakeJob("dp=2,tp=2", {"x=dp,_", "*.up.weight=_,tp", "*.down.weight=tp,_"},
                            absl::StrCat(kSgd, "cluster: 'a100' bucket_bytes: 100000 ", overlap)));
    double seconds = 0;
    double exposed = 0;
    for (const CollectiveCost& cost : Explain(plan).collectives) {
      seconds += cost.seconds;
      exposed += cost.exposed_seconds;
    }
    EXPECT_NEAR(exposed, MustEstimate(plan).exposed_communication_seconds, 1e-9);
    EXPECT_EQ(exposed < seconds - 1e-9, *overlap == '\0');
  }
}

TEST(CommunicationTest, BothEndsOfAPipelineListEachMicrobatch) {
  const Communication communication = Explain(MustCompile(
      ResidualMlp(2, 32, 8, 16),
      MakeJob("pp=2", {},
              absl::StrCat(kSgd, "microbatches { count: 4 } pipeline { axis: 'pp' }"))));
  std::vector<std::tuple<int, StepPart, int64_t, int64_t>> transfers;
  for (const CollectiveCost& cost : communication.collectives) {
    if (cost.count > 1) transfers.emplace_back(cost.stage, cost.part, cost.count, cost.bytes);
  }
  constexpr int64_t kBytes = int64_t{8} * 8 * 4;
  EXPECT_THAT(transfers, ElementsAre(std::tuple(0, StepPart::kForward, 4, kBytes),
                                     std::tuple(0, StepPart::kBackward, 4, kBytes),
                                     std::tuple(1, StepPart::kForward, 4, kBytes),
                                     std::tuple(1, StepPart::kBackward, 4, kBytes)));
}

TEST(CommunicationTest, AHundredLayersTakeAFewRows) {
  const Communication communication = Explain(MustCompile(
      ResidualMlp(100, 8, 8, 16), MakeJob("tp=2", {"*.up.weight=_,tp", "*.down.weight=tp,_"})));
  EXPECT_EQ(communication.collectives.size(), 100);
  const std::vector<CollectiveFamily> families = FoldCollectives(communication.collectives);
  ASSERT_EQ(families.size(), 1);
  EXPECT_EQ(families[0].sum.count, 100);
  EXPECT_THAT(CommunicationTables(communication), testing::HasSubstr("layers.{0..99}.down"));
}

}  // namespace
}  // namespace apcc
