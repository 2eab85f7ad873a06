// What a plan is said to hold, against arithmetic and against the arena's own offsets.
#include "compiler/estimate/memory.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"

namespace apcc {
namespace {

using enum MemoryKind;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Field;

constexpr char kAdam[] = "optimizer { kind: ADAM } no_evaluation: true ";

MemoryEstimate Explain(const plan::Plan& plan) {
  return ExplainMemory(plan, Cluster::Create(plan.message().cluster()).value()).value();
}

struct RankMemory {
  explicit RankMemory(const plan::Plan& plan, int64_t rank = 0)
      : program(MustSpecialize(plan, rank)),
        values(HeldValues::Of(plan, program).values),
        live(program, values) {}

  // At the first instruction of the first such section.
  MemoryBytes AtStartOf(std::string_view section) const {
    const auto call = std::ranges::find_if(program.schedule, [&](const plan::Call& each) {
      return program.sections[each.section].name == section;
    });
    return live.At({static_cast<int>(call - program.schedule.begin()), 0});
  }

  int64_t Most(MemoryKind kind) const {
    int64_t most = 0;
    ForEachMoment([&](Moment moment) { most = std::max(most, live.At(moment)[kind]); });
    return most;
  }

  void ForEachMoment(absl::FunctionRef<void(Moment)> visit) const {
    for (int call = 0; call < std::ssize(program.schedule); ++call) {
      const plan::Section& section = program.sections[program.schedule[call].section];
      for (int i = 0; i < std::ssize(section.instructions); ++i) visit({call, i});
    }
  }

  plan::RankProgram program;
  std::vector<HeldValue> values;
  LiveBytes live;
};

// Four blocks, each with two matrices of 64 x 256 and their biases.
constexpr int64_t kBlockParameters = 2 * 64 * 256 + 256 + 64;
constexpr int64_t kWeights = 4 * kBlockParameters;
constexpr int64_t kRows = 1024;
proto::Program Mlp() { return ResidualMlp(4, kRows, 64, 256); }
// Adam's step count for each of the 16 tensors, in f64.
constexpr int64_t kStepCounts = int64_t{16} * 8;

TEST(MemoryTest, ModelStateIsByArithmetic) {
  const RankMemory memory(MustCompile(Mlp(), MakeJob("dp=2", {"x=dp,_"}, kAdam)));
  const MemoryBytes update = memory.AtStartOf("update");
  EXPECT_EQ(update[kParameters], 4 * kWeights);
  EXPECT_EQ(update[kGradients], 4 * kWeights);
  EXPECT_EQ(update[kOptimizerState], 8 * kWeights + kStepCounts);
  EXPECT_EQ(memory.Most(kGatheredWeights), 0);
}

TEST(MemoryTest, ActivationsAreWhatTheBackwardPassReads) {
  const RankMemory memory(MustCompile(Mlp(), MakeJob("", {}, kAdam)));
  // Each block's input and its tanh, and the loss. The last block's result gives way to its
  // gradient.
  EXPECT_EQ(memory.AtStartOf("backward")[kActivations], 4 * (kRows * 4 * (64 + 256) + 1));
  EXPECT_EQ(memory.AtStartOf("update")[kActivations], 4 * (kRows * 64 + 1));
}

TEST(MemoryTest, Zero3HoldsShardsAndTwoGatheredLayers) {
  const RankMemory memory(
      MustCompile(Mlp(), MakeJob("dp=4", {"x=dp,_"}, absl::StrCat(kAdam, "zero { stage: 3 }"))));
  const MemoryBytes update = memory.AtStartOf("update");
  EXPECT_EQ(update[kParameters], 4 * kWeights / 4);
  EXPECT_EQ(update[kOptimizerState], 8 * kWeights / 4 + kStepCounts);
  EXPECT_EQ(update[kGatheredWeights], 0);
  // The layer in use, and the one that is prefetched.
  EXPECT_EQ(memory.Most(kGatheredWeights), 2 * 4 * kBlockParameters);
}

TEST(MemoryTest, MixedPrecisionCountsItsCopiesAndAccumulators) {
  const RankMemory memory(MustCompile(
      Mlp(), MakeJob("", {}, absl::StrCat(kAdam, "precision: BF16 microbatches { count: 4 }"))));
  const MemoryBytes forward = memory.AtStartOf("forward");
  // The last bias follows the last product, so it is read in f32.
  EXPECT_EQ(forward[kParameters], 4 * kWeights + 2 * (kWeights - 64));
  EXPECT_EQ(forward[kGradients], 4 * kWeights);
}

TEST(MemoryTest, RecomputedValuesAreActivations) {
  const RankMemory memory(MustCompile(
      Mlp(),
      MakeJob("", {}, absl::StrCat(kAdam, "recompute: RECOMPUTE_FULL lean_recompute: true"))));
  int64_t recomputed = 0;
  for (const HeldValue& value : memory.values) {
    if (value.made_in != StepPart::kRecomputed || value.in_place) continue;
    EXPECT_EQ(value.kind, kActivations);
    recomputed += value.bytes;
  }
  EXPECT_EQ(recomputed, 4 * 4 * kRows * 256);
}

TEST(MemoryTest, AStageHoldsAsManyMicrobatchesAsItsScheduleKeepsInFlight) {
  auto in_flight = [](const char* schedule) {
    const std::string pipeline = absl::StrCat(
        kAdam, "microbatches { count: 8 } pipeline { axis: 'pp' schedule: ", schedule, " }");
    std::vector<int64_t> counts;
    for (const StageMemory& stage :
         Explain(MustCompile(Mlp(), MakeJob("pp=4", {}, pipeline))).stages) {
      for (const LiveValues& values : stage.live) {
        if (values.kind == kActivations && values.bytes == values.count * 4 * kRows / 8 * 256) {
          counts.push_back(values.count);
        }
      }
    }
    return counts;
  };
  EXPECT_THAT(in_flight("ONE_F_ONE_B"), testing::ElementsAre(4, 3, 2, 1));
  EXPECT_THAT(in_flight("GPIPE"), testing::ElementsAre(8, 8, 8, 8));
}

TEST(MemoryTest, RepeatedLayersShareARow) {
  EXPECT_THAT(Explain(MustCompile(Mlp(), MakeJob("", {}, kAdam))).Fullest().live,
              Contains(AllOf(Field(&LiveValues::name, "layers.{0..3}.up.weight"),
                             Field(&LiveValues::kind, kParameters), Field(&LiveValues::count, 4),
                             Field(&LiveValues::bytes, 4 * 4 * 64 * 256))));
}

// The arena was packed from the IR, by other code. So if a lifetime here were too long, two live
// values would overlap, and if one were too short, an instruction would touch a dead value.
void ExpectAgreesWithArena(const plan::Plan& plan, int64_t rank) {
  const RankMemory memory(plan, rank);
  memory.ForEachMoment([&](Moment moment) {
    std::vector<const plan::Buffer*> held;
    std::vector<int64_t> slots_in_use(memory.program.buffers.size());
    int64_t total = 0;
    for (const HeldValue& value : memory.values) {
      const plan::Buffer& buffer = memory.program.buffers[value.buffer];
      const int64_t copies = memory.live.CopiesAt(value, moment);
      ASSERT_GE(copies, 0) << value.name;
      if (copies > 0 && slots_in_use[value.buffer] == 0 && buffer.bytes > 0)
        held.push_back(&buffer);
      ASSERT_LE(slots_in_use[value.buffer] += copies, buffer.slots) << value.name;
      total += copies * value.bytes;
    }
    ASSERT_EQ(total, memory.live.At(moment).Total());
    ASSERT_LE(total, memory.live.At(memory.live.Peak()).Total());
    std::ranges::sort(held, {}, &plan::Buffer::offset);
    for (size_t i = 1; i < held.size(); ++i) {
      ASSERT_LE(held[i - 1]->offset + held[i - 1]->bytes * held[i - 1]->slots, held[i]->offset)
          << held[i - 1]->name << " and " << held[i]->name << " on rank " << rank << ", in call "
          << moment.call << " at " << moment.instruction;
    }
    const plan::Instruction& instruction =
        memory.program.sections[memory.program.schedule[moment.call].section]
            .instructions[moment.instruction];
    for (const auto* views : {&instruction.inputs, &instruction.outputs}) {
      for (const plan::View& view : *views)
        ASSERT_GT(slots_in_use[view.buffer], 0) << instruction.name;
    }
  });
}

TEST(MemoryTest, LifetimesAgreeWithTheArenaUnderEveryKindOfJob) {
  const proto::Program gpt = tiny_gpt::BuildModel({.layers = 4, .width = 16, .vocabulary = 33});
  const std::string adam = absl::StrCat(kAdam, "dims { key: 'batch' value: 7 } ");
  const std::string loop = absl::StrCat(adam, "microbatches { count: 4 } ");
  const std::vector<std::pair<std::string, std::string>> jobs = {
      {"dp=2,tp=2", "dims { key: 'batch' value: 7 } zero { stage: 3 }"},
      {"dp=8,tp=1", adam + "bucket_bytes: 2000"},
      {"dp=3,tp=2", adam + "zero { stage: 3 } precision: F16 recompute: RECOMPUTE_FULL"},
      {"dp=2,tp=2", loop + "zero { stage: 2 } sequence_parallel: 'tp' attention: UNFUSED"},
      {"pp=2,dp=1,tp=1", adam + "pipeline { axis: 'pp' }"},
      {"pp=3,dp=2,tp=1", loop + "zero { stage: 1 } pipeline { axis: 'pp' schedule: ZERO_BUBBLE }"},
      {"pp=2,dp=1,tp=2", loop + "pipeline { axis: 'pp' schedule: INTERLEAVED }"}};
  for (const auto& [mesh, rest] : jobs) {
    SCOPED_TRACE(absl::StrCat(mesh, " ", rest));
    const plan::Plan plan = MustCompile(
        gpt,
        MakeJob(mesh, {"x=dp,_", "labels=dp,_", "*.c_fc.weight=_,tp", "*.mlp.c_proj.weight=tp,_"},
                rest));
    const MemoryEstimate memory = Explain(plan);
    EXPECT_EQ(memory.Fullest().arena_bytes, MustEstimate(plan).peak_memory_bytes);
    for (const StageMemory& stage : memory.stages) {
      ExpectAgreesWithArena(plan, stage.rank);
      int64_t listed = 0;
      for (const LiveValues& values : stage.live) listed += values.bytes;
      EXPECT_EQ(listed + stage.UnusedBytes(), stage.arena_bytes);
      EXPECT_GE(stage.UnusedBytes(), 0);
    }
  }
}

// The 22B model of arXiv 2205.05198 on 8 ranks.
class LayerActivationsTest : public testing::Test {
 protected:
  static constexpr double kT = 8;
  static constexpr TransformerSize kSize = {2, 4, 2048, 6144, 64};
  // a·s / (h·t)
  static constexpr double kScores = 1.0 * kSize.heads * kSize.sequence / kSize.width / kT;
  // A random key for each row of a dropout, and the statistics of the norms and the softmax.
  static constexpr double kRowVectors = 0.04;

  // What one more layer adds, in bytes over s·b·h.
  static double OfOneLayer(std::string_view settings) {
    const proto::Job job = MakeJob("tp=8", {"*.in_*.weight=_,tp", "*.out.weight=tp,_"},
                                   absl::StrCat(kAdam, "precision: BF16 ", settings));
    auto kept = [&](int layers) {
      TransformerSize size = kSize;
      size.layers = layers;
      return RankMemory(MustCompile(Transformer(size), job)).AtStartOf("backward")[kActivations];
    };
    return static_cast<double>(kept(3) - kept(2)) / (kSize.sequence * kSize.batch * kSize.width);
  }
};

// The paper keeps a byte for each element of three dropout masks: 2 + a·s/(h·t) in all.
TEST_F(LayerActivationsTest, AreThePapersWithoutItsDropoutMasks) {
  const double paper = 10 + 24 / kT + 5 * kScores;
  EXPECT_NEAR(OfOneLayer("attention: UNFUSED"), paper - 2 - kScores, kRowVectors);
}

// Two of those masks are left there, split along the sequence.
TEST_F(LayerActivationsTest, AreWithinATenthOfThePapersWithSequenceParallelism) {
  const double paper = 34 / kT;
  const double own =
      OfOneLayer("attention: UNFUSED sequence_parallel: 'tp' recompute: RECOMPUTE_SELECTIVE");
  EXPECT_NEAR(own, paper - 2 / kT, kRowVectors);
  EXPECT_NEAR(own, paper, 0.1 * paper);
}

}  // namespace
}  // namespace apcc
