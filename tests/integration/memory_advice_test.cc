// Compiling again with the flags that apcc advises saves about what it said.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/estimate/memory.h"
#include "compiler/estimate/report.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/quantity_text.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"

namespace apcc {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::StartsWith;

proto::Job WithFlags(proto::Job job, const std::string& flags) {
  const std::vector<std::string> words = absl::StrSplit(flags, ' ');
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::string both = absl::StrCat(words[i], " ", words[i + 1]);
    if (words[i] == "--zero") {
      job.mutable_zero()->set_stage(std::stoi(words[i + 1]));
    } else if (words[i] == "--microbatches") {
      job.mutable_microbatches()->set_count(std::stoi(words[i + 1]));
    } else if (words[i] == "--sequence-parallel") {
      job.set_sequence_parallel(words[i + 1]);
    } else if (both == "--precision bf16") {
      job.set_precision(proto::BF16);
    } else if (both == "--attention fused") {
      job.set_attention(proto::Job::FUSED);
    } else if (both == "--recompute full") {
      job.set_recompute(proto::RECOMPUTE_FULL);
    } else {
      EXPECT_EQ(both, "--schedule 1f1b");
      job.mutable_pipeline()->set_schedule(proto::Pipeline::ONE_F_ONE_B);
    }
  }
  return job;
}

// On devices with this share of the memory that the plan needs.
MemoryEstimate ExplainWithRoomFor(const plan::Plan& plan, double share) {
  proto::Cluster cluster = plan.message().cluster();
  cluster.mutable_device()->set_memory_bytes(
      static_cast<int64_t>(share * static_cast<double>(MustEstimate(plan).peak_memory_bytes)));
  return ExplainMemory(plan, Cluster::Create(cluster).value()).value();
}

// Follows each piece of advice, and returns their flags.
std::vector<std::string> ExpectAdviceHolds(const proto::Program& program, const proto::Job& job,
                                           double share) {
  const MemoryEstimate memory = ExplainWithRoomFor(MustCompile(program, job), share);
  const int64_t peak = memory.Fullest().arena_bytes;
  std::vector<std::string> flags;
  for (const MemoryAdvice& advice : memory.advice) {
    const MemoryEstimate followed =
        ExplainWithRoomFor(MustCompile(program, WithFlags(job, advice.flags)), 1);
    const int64_t then = followed.Fullest().arena_bytes;
    // Within a tenth of the saving, or for a small saving within 3% of the peak.
    EXPECT_NEAR(advice.saved_bytes, peak - then, std::max((peak - then) / 10, peak * 3 / 100))
        << advice.flags << " took\n"
        << MemoryTables(memory) << "to\n"
        << MemoryTables(followed);
    flags.push_back(advice.flags);
  }
  return flags;
}

proto::Program Gpt(int64_t width, int64_t sequence) {
  return tiny_gpt::BuildModel(
      {.layers = 8, .width = width, .heads = 8, .vocabulary = 1024, .sequence = sequence});
}

proto::Job Job(std::string_view mesh, int batch, std::string_view rest) {
  return MakeJob(
      mesh,
      {"x=dp,_", "labels=dp,_", "*.c_attn.weight=_,tp", "*.c_fc.weight=_,tp",
       "*.c_proj.weight=tp,_"},
      absl::StrCat("no_evaluation: true dims { key: 'batch' value: ", batch, " } ", rest));
}

constexpr char kAdam[] = "optimizer { kind: ADAM } ";

TEST(MemoryAdviceTest, ModelStateCallsForZero) {
  const std::vector<std::string> flags =
      ExpectAdviceHolds(Gpt(2048, 64), Job("dp=8,tp=1", 8, kAdam), 0.7);
  EXPECT_THAT(flags, testing::ElementsAre("--zero 3", "--zero 1", "--precision bf16"));
}

TEST(MemoryAdviceTest, ActivationsCallForSmallerBatchesOrRecomputation) {
  const std::vector<std::string> flags = ExpectAdviceHolds(
      Gpt(256, 1024), Job("dp=2,tp=4", 32, absl::StrCat(kAdam, "attention: UNFUSED")), 0.6);
  EXPECT_THAT(flags,
              IsSupersetOf({"--microbatches 16", "--microbatches 2", "--recompute full",
                            "--attention fused", "--precision bf16", "--sequence-parallel tp"}));
  EXPECT_EQ(flags.front(), "--microbatches 16");
}

TEST(MemoryAdviceTest, GpipeCallsForAnotherSchedule) {
  const std::string pipeline = absl::StrCat(
      kAdam, "precision: BF16 microbatches { count: 16 } pipeline { axis: 'pp' schedule: GPIPE }");
  EXPECT_THAT(ExpectAdviceHolds(Gpt(256, 1024), Job("pp=2,dp=1,tp=1", 32, pipeline), 0.9),
              Contains("--schedule 1f1b"));
}

TEST(MemoryAdviceTest, FlagsAreCombinedIfNoneIsEnough) {
  const std::vector<std::string> flags = ExpectAdviceHolds(
      Gpt(1024, 1024), Job("dp=8,tp=1", 32, absl::StrCat(kAdam, "precision: BF16")), 0.3);
  EXPECT_THAT(flags.back(), testing::AllOf(HasSubstr("--zero 3"), HasSubstr(" --")));
}

TEST(MemoryAdviceTest, InferenceGetsNoTrainingFlags) {
  EXPECT_THAT(ExpectAdviceHolds(Gpt(2048, 64), Job("dp=4,tp=1", 4, ""), 0.9),
              testing::UnorderedElementsAre("--zero 3", "--precision bf16"));
}

TEST(MemoryAdviceTest, ZeroIsNotAdvisedWithoutRanksToSplitOver) {
  EXPECT_THAT(ExpectAdviceHolds(Gpt(2048, 64), Job("dp=1,tp=1", 1, kAdam), 0.7),
              testing::Each(testing::Not(HasSubstr("--zero"))));
}

TEST(MemoryAdviceTest, SaysByHowMuchAndGivesNoAdviceToAPlanThatFits) {
  const plan::Plan plan = MustCompile(ResidualMlp(4, 8, 512, 512), MakeJob("", {}, kAdam));
  EXPECT_THAT(ExplainWithRoomFor(plan, 1).advice, IsEmpty());
  const MemoryEstimate memory = ExplainWithRoomFor(plan, 0.5);
  EXPECT_THAT(
      DoesNotFitText(memory),
      testing::AllOf(StartsWith(absl::StrCat("the plan does not fit, by ",
                                             FormatBytes(memory.Fullest().arena_bytes / 2))),
                     HasSubstr("split the model state over more ranks")));
}

}  // namespace
}  // namespace apcc
