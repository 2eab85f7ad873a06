// Four layers on dp=2 with two gradient buckets: the smallest plan in which streams can race.
#include <algorithm>
#include <cmath>
#include <variant>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "ir/plan/verifier.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

proto::Program FourLayers() {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {8, 64});
  for (int layer = 0; layer < 4; ++layer) {
    const auto scope = b.Module(absl::StrCat("layer", layer));
    x = b.Op("Tanh", {b.Op("MatMul", {x, b.Parameter("weight", {64, 64}, NormalSource(0.125))})});
  }
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

proto::Job TwoBuckets() {
  return MakeJob("dp=2", {"x=dp,_"}, "optimizer { kind: MOMENTUM lr: 0.1 } bucket_bytes: 32768");
}

std::string WeightsAfterTraining(const plan::Plan& plan, std::optional<uint64_t> delay_seed) {
  runtime::Session session =
      runtime::Session::Create(plan, {.stream_delay_seed = delay_seed, .poison_memory = true})
          .value();
  HostTensor x = Ramp({8, 64});
  for (double& value : x.floats) value = std::sin(value);
  const std::string bytes = x.ToBytes();
  for (int step = 0; step < 3; ++step) {
    EXPECT_TRUE(session.Step({{"x", {x.type, x.shape, bytes}}}).ok());
  }
  std::string weights;
  for (int layer = 0; layer < 4; ++layer) {
    weights += session.ReadTensor(absl::StrCat("layer", layer, ".weight")).value().bytes;
  }
  return weights;
}

TEST(StreamsTest, TheFirstBucketOverlapsTheBackwardPass) {
  const auto step = StepOf(MustSpecialize(MustCompile(FourLayers(), TwoBuckets()), 0));
  auto is_bucket = [](const plan::Instruction& i) {
    return std::holds_alternative<plan::Collective>(i.operation) && i.inputs.size() == 2;
  };
  EXPECT_EQ(std::ranges::count_if(step, is_bucket), 2);
  const auto first = std::ranges::find_if(step, is_bucket);
  ASSERT_NE(first, step.end());
  EXPECT_NE(first->stream, 0);
  const auto awaited = std::find_if(first, step.end(), [&](const plan::Instruction& i) {
    const auto* wait = std::get_if<plan::Wait>(&i.operation);
    return wait != nullptr && wait->event == first->signal;
  });
  // Two weight gradients, and the input gradient between them at least.
  EXPECT_GE(std::count_if(first, awaited,
                          [](const plan::Instruction& i) {
                            return std::holds_alternative<plan::MatMul>(i.operation);
                          }),
            3);
}

TEST(StreamsTest, DelaysChangeNoBit) {
  ExpectMatchesOracle(FourLayers(), TwoBuckets());
  const plan::Plan plan = MustCompile(FourLayers(), TwoBuckets());
  const std::string undisturbed = WeightsAfterTraining(plan, std::nullopt);
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    EXPECT_TRUE(WeightsAfterTraining(plan, seed) == undisturbed) << "seed " << seed;
  }
}

TEST(StreamsTest, WithoutAnyOneWaitTheVerifierNamesTheBuffer) {
  const proto::Plan whole = MustCompile(FourLayers(), TwoBuckets()).message();
  const proto::Stage& stage = whole.stages(0);
  int waits = 0;
  for (int s = 0; s < stage.sections_size(); ++s) {
    for (int i = 0; i < stage.sections(s).instructions_size(); ++i) {
      if (!stage.sections(s).instructions(i).has_wait()) continue;
      ++waits;
      proto::Plan broken = whole;
      broken.mutable_stages(0)->mutable_sections(s)->mutable_instructions()->DeleteSubrange(i, 1);
      const absl::Status status = plan::Verify(plan::Plan::Create(broken).value());
      // The instruction that waited has the buffer among its own.
      const proto::Instruction& next = stage.sections(s).instructions(i + 1);
      EXPECT_TRUE(std::ranges::any_of(next.inputs(), [&](const proto::View& view) {
        return status.message().find(absl::StrCat("'", stage.buffers(view.buffer()).name(), "'")) !=
               std::string_view::npos;
      })) << status;
    }
  }
  // Into and out of each bucket, and of the loss's all-reduce.
  EXPECT_EQ(waits, 6);
}

TEST(StreamsTest, OverlapIsEstimatedToSaveTime) {
  proto::Job serial = TwoBuckets();
  serial.set_no_overlap(true);
  ExpectMatchesOracle(FourLayers(), serial);
  EXPECT_LT(MustEstimate(MustCompile(FourLayers(), TwoBuckets())).step_seconds,
            MustEstimate(MustCompile(FourLayers(), serial)).step_seconds);
}

}  // namespace
}  // namespace apcc
