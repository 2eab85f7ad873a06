// What the schedules cost in time, memory and traffic, and that all of them compute the same.
#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;

constexpr const char* kSchedules[] = {"GPIPE", "ONE_F_ONE_B", "INTERLEAVED", "ZERO_BUBBLE"};

std::string Pipeline(std::string_view schedule, int microbatches) {
  return absl::StrCat("pipeline { axis: 'pp' schedule: ", schedule,
                      " } microbatches { count: ", microbatches, " } ");
}

// Four stages of two blocks, beside which the embedding and the head are negligible.
plan::Plan EqualStages(std::string_view schedule, int microbatches) {
  const proto::Program model = tiny_gpt::BuildModel(
      {.layers = 8, .width = 2048, .heads = 16, .vocabulary = 64, .sequence = 1024});
  proto::Job job = MakeJob("pp=4", {},
                           Pipeline(schedule, microbatches) +
                               "cluster: 'h100:1x4' optimizer { kind: SGD } no_evaluation: true");
  (*job.mutable_dims())["batch"] = 2 * microbatches;
  return MustCompile(model, job);
}

TEST(SchedulesTest, BubblesAreThoseOfThePapers) {
  const auto bubble = [](std::string_view schedule) {
    const double fraction = MustEstimate(EqualStages(schedule, 16)).bubble_fraction;
    RecordProperty(std::string(schedule), absl::StrCat(fraction));
    return fraction;
  };
  EXPECT_NEAR(bubble("GPIPE"), 3.0 / 19, 0.03);
  EXPECT_NEAR(bubble("ONE_F_ONE_B"), 3.0 / 19, 0.03);
  for (const char* schedule : {"INTERLEAVED", "ZERO_BUBBLE"}) {
    EXPECT_THAT(bubble(schedule),
                ::testing::AllOf(::testing::Gt(0.03), ::testing::Lt(0.7 * 3 / 19)))
        << schedule;
  }
}

std::vector<int64_t> BytesBesideInputs(const plan::Plan& plan) {
  std::vector<int64_t> bytes;
  for (const proto::Stage& stage : plan.message().stages()) {
    bytes.push_back(stage.arena_bytes());
    for (const proto::Buffer& buffer : stage.buffers()) {
      if (buffer.has_tensor() &&
          plan.message().tensors(buffer.tensor()).role() == proto::Tensor::INPUT) {
        bytes.back() -= buffer.bytes();
      }
    }
  }
  return bytes;
}

TEST(SchedulesTest, OnlyGpipesMemoryGrowsWithMicrobatches) {
  EXPECT_EQ(BytesBesideInputs(EqualStages("ONE_F_ONE_B", 8)),
            BytesBesideInputs(EqualStages("ONE_F_ONE_B", 64)));
  EXPECT_EQ(std::ranges::max(BytesBesideInputs(EqualStages("ZERO_BUBBLE", 8))),
            std::ranges::max(BytesBesideInputs(EqualStages("ZERO_BUBBLE", 64))));
  EXPECT_GT(BytesBesideInputs(EqualStages("GPIPE", 64))[0],
            4 * BytesBesideInputs(EqualStages("GPIPE", 8))[0]);
}

TEST(SchedulesTest, ZeroBubbleStaysWithinTheMemoryOf1F1B) {
  EXPECT_LE(MustEstimate(EqualStages("ZERO_BUBBLE", 16)).peak_memory_bytes,
            MustEstimate(EqualStages("ONE_F_ONE_B", 16)).peak_memory_bytes);
}

TEST(SchedulesTest, ZeroOneKeepsOneCopyOfAWeightForAllMicrobatches) {
  const proto::Program model = tiny_gpt::BuildModel(
      {.layers = 4, .width = 1024, .heads = 16, .vocabulary = 64, .sequence = 16});
  auto first_stage_bytes = [&](int microbatches) {
    // ZeRO then splits the other dimension, so its gather needs a concat.
    proto::Job job = MakeJob("pp=2,dp=4,tp=2", {"x=dp,_", "*.c_attn.weight=tp,_"},
                             Pipeline("GPIPE", microbatches) +
                                 "optimizer { kind: SGD } zero { stage: 1 } precision: BF16");
    (*job.mutable_dims())["batch"] = 32;
    return static_cast<double>(BytesBesideInputs(MustCompile(model, job))[0]);
  };
  EXPECT_LT(first_stage_bytes(8), 1.05 * first_stage_bytes(2));
}

constexpr int64_t kWidth = 16;
constexpr int64_t kLayerElements = kWidth * kWidth + kWidth;

proto::Program Chain(int layers, int64_t batch) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {batch, kWidth});
  for (int i = 0; i < layers; ++i) {
    const auto layer = b.Module(absl::StrCat("layers.", i));
    x = b.Op("Tanh", {Linear(b, "fc", x, kWidth, kWidth)});
  }
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

// The elements that a rank puts into sums in a step, scalars aside.
int64_t ReducedElements(const plan::Plan& plan, int64_t rank) {
  const std::vector<plan::Instruction> step = StepOf(MustSpecialize(plan, rank));
  int64_t elements = 0;
  for (const proto::CollectiveKind kind : {proto::ALL_REDUCE, proto::REDUCE_SCATTER}) {
    for (const plan::Instruction& collective : Collectives(step, kind)) {
      for (const plan::View& view : collective.inputs) {
        if (ElementCount(view.shape) > 1) elements += ElementCount(view.shape);
      }
    }
  }
  return elements;
}

TEST(SchedulesTest, GradientsCrossDpOnceAStepUnlessOnlyShardsAccumulate) {
  constexpr int kMicrobatches = 3;
  for (const char* schedule : kSchedules) {
    for (int zero = 0; zero < 4; ++zero) {
      SCOPED_TRACE(absl::StrCat(schedule, ", ZeRO ", zero));
      const std::string rest = absl::StrCat(Pipeline(schedule, kMicrobatches),
                                            "optimizer { kind: SGD } zero { stage: ", zero, " }");
      const int64_t expected = 4 * kLayerElements * (zero < 2 ? 1 : kMicrobatches);
      const plan::Plan two = MustCompile(Chain(4, 12), MakeJob("pp=2,dp=2", {"x=dp,_"}, rest));
      EXPECT_EQ(ReducedElements(two, 0) + ReducedElements(two, 2), expected);
      const plan::Plan one = MustCompile(Chain(4, 12), MakeJob("pp=1,dp=2", {"x=dp,_"}, rest));
      EXPECT_EQ(ReducedElements(one, 0), expected);
    }
  }
}

TEST(SchedulesTest, APenaltyOrAMaskOnAWeightAddsNoReduction) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {18, kWidth});
  const std::string weight = b.Parameter("weight", {kWidth, kWidth}, NormalSource(0.3));
  const std::string mask = b.Parameter("mask", {kWidth, kWidth}, NormalSource(1));
  const std::string y = b.Op("MatMul", {x, b.Op("Mul", {mask, weight})});
  b.Output(b.Op("Add", {MeanSquare(b, y), MeanSquare(b, weight)}), "loss");
  auto job = [](int microbatches) {
    return MakeJob("dp=3", {"x=dp,_"},
                   absl::StrCat("optimizer { kind: MOMENTUM lr: 0.1 } freeze: 'mask' ",
                                "microbatches { count: ", microbatches, " }"));
  };
  auto all_reduces = [&](int microbatches) {
    const auto step = StepOf(MustSpecialize(MustCompile(b.program(), job(microbatches)), 0));
    return Collectives(step, proto::ALL_REDUCE).size();
  };
  EXPECT_EQ(all_reduces(6), all_reduces(2));
  ExpectMatchesOracle(b.program(), job(6));
}

TEST(SchedulesTest, EvaluationHoldsNoSecondCopyOfTheInputs) {
  auto beside_inputs = [](int microbatches) {
    const proto::Job job =
        MakeJob("pp=4", {}, Pipeline("ONE_F_ONE_B", microbatches) + "optimizer { kind: SGD }");
    return BytesBesideInputs(MustCompile(Chain(4, int64_t{256} * microbatches), job));
  };
  EXPECT_EQ(beside_inputs(64), beside_inputs(8));
}

TEST(SchedulesTest, AValueReplicatedOverTpCrossesTheNetworkOnceInPieces) {
  const tiny_gpt::Sizes sizes = {.layers = 2, .width = 512, .heads = 4, .sequence = 256};
  const proto::Job job =
      MakeJob("pp=2,tp=4", {"*.c_attn.weight=_,tp", "*.c_fc.weight=_,tp", "*.c_proj.weight=tp,_"},
              Pipeline("ONE_F_ONE_B", 2) + R"(
                  dims { key: "batch" value: 2 } cluster: "h100:2x4" optimizer { kind: SGD }
                  modules { pattern: "*.h.0" stage: 0 } modules { pattern: "*.h.1" stage: 1 })");
  const plan::Plan plan = MustCompile(tiny_gpt::BuildModel(sizes), job);
  for (int64_t rank = 0; rank < 8; ++rank) {
    std::vector<int64_t> sent;
    std::vector<int64_t> received;
    for (const plan::Section& section : MustSpecialize(plan, rank).sections) {
      if (section.name != "transfer") continue;
      for (const plan::Instruction& each : Collectives(section.instructions, proto::SEND_RECV)) {
        const plan::Collective::Move& move = std::get<plan::Collective>(each.operation).moves[0];
        for (const Message& message : move.sends) sent.push_back(message.count);
        for (const Message& message : move.receives) received.push_back(message.count);
      }
    }
    // The activations go one way, and their gradient the other.
    EXPECT_THAT(sent, ElementsAre(sizes.sequence * sizes.width / 4)) << rank;
    EXPECT_THAT(received, ElementsAre(sizes.sequence * sizes.width / 4)) << rank;
  }
}

TEST(SchedulesTest, AnyNumberOfMicrobatchesGivesTheWholeBatchsResult) {
  for (const char* schedule : kSchedules) {
    for (const int microbatches : {1, 2, 4, 7}) {
      SCOPED_TRACE(absl::StrCat(schedule, ", ", microbatches, " micro-batches"));
      const std::string rest =
          Pipeline(schedule, microbatches) + "optimizer { kind: MOMENTUM lr: 0.1 }";
      ExpectMatchesOracle(Chain(6, 9), MakeJob("pp=3", {}, rest));
    }
  }
}

}  // namespace
}  // namespace apcc
