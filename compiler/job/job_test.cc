#include "compiler/job/job.h"

#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/file.h"
#include "support/proto_file/proto_file.h"
#include "support/status_is.h"

namespace apcc {
namespace {

using ::absl_testing::IsOk;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

auto IsInvalid(const std::string& text) {
  return StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(text));
}

proto::Job JobOf(std::string_view text) {
  proto::Job job;
  EXPECT_THAT(ParseProtoFile(text, "test", /*newest_version=*/9, job), IsOk());
  return job;
}

TEST(ValidateJobTest, AcceptsWhatTorchAccepts) {
  EXPECT_THAT(ValidateJob({}), IsOk());
  EXPECT_THAT(ValidateJob(JobOf("optimizer { kind: ADAMW lr: 0 beta1: 0 epsilon: 0 }")), IsOk());
  EXPECT_THAT(ValidateJob(JobOf("optimizer { kind: MOMENTUM momentum: 1 } loss: 'l'")), IsOk());
}

TEST(ValidateJobTest, AcceptsSettingsThatHaveNothingToActOn) {
  EXPECT_THAT(ValidateJob(JobOf("zero { stage: 1 keep_whole: true } recompute: RECOMPUTE_FULL")),
              IsOk());
  EXPECT_THAT(ValidateJob(JobOf("optimizer { kind: SGD lr_schedule { total_steps: 9 } }")), IsOk());
}

TEST(ValidateJobTest, NamesWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"format_version: 2", "format version 2"},
      {"optimizer { lr: 0.1 }", "no optimizer"},
      {"optimizer { kind: 9 }", "no optimizer"},
      {"optimizer { kind: SGD lr: -1 }", "lr is -1"},
      {"optimizer { kind: SGD lr: nan }", "lr is nan"},
      {"optimizer { kind: SGD weight_decay: inf }", "weight decay is inf"},
      {"optimizer { kind: ADAM beta2: 1 }", "below 1"},
      {"optimizer { kind: SGD momentum: 0.9 }", "sgd has no momentum"},
      {"optimizer { kind: MOMENTUM beta1: 0.9 }", "momentum has no beta1"},
      {"optimizer { kind: SGD clip_norm: 0 }", "Leave it out for no clipping"},
      {"optimizer { kind: SGD groups { lr: 1 } }", "has no pattern"},
      {"optimizer { kind: SGD groups { pattern: 'w' } }", "changes nothing"},
      {"optimizer { kind: SGD groups { pattern: 'w' lr: -1 } }", "lr of 'w' is -1"},
      {"optimizer { kind: SGD lr_schedule { decay: COSINE } }", "add --total-steps"},
      {"optimizer { kind: SGD lr_schedule { decay: LINEAR warmup_steps: 5 total_steps: 5 } }",
       "must be larger"},
      {"optimizer { kind: SGD lr_schedule { warmup_steps: -1 } }", "cannot be negative"},
      {"optimizer { kind: SGD lr_schedule { final_ratio: 2 } }", "from 0 to 1"},
      {"optimizer { kind: SGD loss_scaling { initial: 1e300 } }", "fit f32"},
      {"optimizer { kind: SGD loss_scaling { growth_interval: 0 } }", "at least 1"},
      {"zero { stage: 4 }", "0, 1, 2 or 3"},
      {"zero { axes: ['dp', 'dp'] }", "'dp' twice"},
      {"zero { group_size: 0 }", "--zero-group is 0"},
      {"zero { keep_sharded_over: -2 }", "--reshard-after-forward is -2"},
      {"zero { prefetch: -1 }", "--prefetch is -1"},
      {"communicators: 9", "from 1 to 8"},
      {"precision: F64", "f32, bf16 or f16"},
      {"precision: BF16 gradient_precision: F16", "computed in bf16"},
      {"recompute: 9", "RECOMPUTE_FULL"},
      {"modules { pattern: 'm' }", "change nothing"},
      {"modules { pattern: 'm' recompute: RECOMPUTE_AUTO }", "of the module 'm' must be"},
      {"modules { pattern: 'm' zero_stage: 5 }", "of the module 'm' is 5"},
      {"freeze: ''", "--freeze is empty"},
      {"loss: 'nll'", "add --optimizer"},
      {"dims { key: 'batch' value: -1 }", "'batch' is bound to -1"},
      {"memory_bytes: 0", "memory limit"},
      {"bucket_bytes: -1", "bucket size"},
      {"network_gbps: nan", "network bandwidth"},
      {"shard { spec: '_' }", "no pattern"},
      {"keep_outputs: ''", "--keep-output is empty"},
      {"output_gradients: true", "add --optimizer"},
      {"attention: 7", "FUSED or UNFUSED"},
      {"sequence_parallel: 'tp'", "add it with --mesh"},
      {"meshes { axes { name: 'tp' size: 2 } } sequence_parallel: 'sp'", "did you mean 'tp'"},
      {"initializers { source { fill: 1 } }", "no pattern"},
      {"initializers { pattern: 'w' source { seed: true } }", "'w' must be one of"},
      {"initializers { pattern: 'w' source { fill: nan } }", "not finite"},
      {"initializers { pattern: 'w' source { normal { stddev: -1 } } }", "negative"},
      {"initializers { pattern: 'w' source { uniform { low: 1 } } }", "the lower first"},
      {"meshes { name: 'first' } ops { pattern: 'x' mesh: 'frist' }", "did you mean 'first'"},
      {"meshes { name: 'A' } meshes { name: 'A' }", "two meshes are named 'A'"},
      {"meshes { name: 'A' } meshes { name: 'B' first_rank: 2 }", "rank 1 is in no mesh"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ValidateJob(JobOf(text)), IsInvalid(message)) << text;
  }
}

TEST(MeshesOfTest, DefaultsToOneRank) {
  const std::vector<Mesh> meshes = MeshesOf({}).value();
  ASSERT_EQ(meshes.size(), 1);
  EXPECT_THAT(meshes[0].ranks(), ElementsAre(0));
}

TEST(MeshesOfTest, MeshesMayShareRanks) {
  const std::vector<Mesh> meshes = MeshesOf(JobOf(R"(
      meshes { name: "A" axes { name: "x" size: 2 } ranks: [2, 0] }
      meshes { name: "B" axes { name: "x" size: 2 } first_rank: 1 })"))
                                       .value();
  ASSERT_EQ(meshes.size(), 2);
  EXPECT_THAT(meshes[0].ranks(), ElementsAre(2, 0));
  EXPECT_THAT(meshes[1].ranks(), ElementsAre(1, 2));
}

TEST(ClusterOfTest, DefaultsToADeviceForEachRank) {
  EXPECT_EQ(ClusterOf({}, 10).value().devices(), 10);
}

TEST(ClusterOfTest, AppliesOverrides) {
  const Cluster cluster =
      ClusterOf(JobOf("cluster: 'h100:2x8' memory_bytes: 1000 network_gbps: 400"), 16).value();
  EXPECT_EQ(cluster.message().device().memory_bytes(), 1000);
  EXPECT_EQ(cluster.message().network().bytes_per_second(), 50e9);
}

TEST(ClusterOfTest, RefusesTooFewDevices) {
  EXPECT_THAT(ClusterOf(JobOf("cluster: 'h100:1x8'"), 9).status(), IsInvalid("9 ranks"));
}

TEST(ReadJobTest, FindsTheClusterBesideTheJob) {
  const std::string job_path = testing::TempDir() + "/train.job";
  const proto::Cluster three_nodes = Cluster::Preset("a100:3x2", 1).value().message();
  // A file named like a preset does not hide it.
  for (const auto& [name, devices] : {std::pair{"lab.txtpb", 6}, {"lab", 6}, {"cpu", 1}}) {
    ASSERT_THAT(WriteProtoFile(testing::TempDir() + "/" + name, three_nodes), IsOk());
    ASSERT_THAT(WriteFileAtomically(job_path, std::string("cluster: '") + name + "'"), IsOk());
    EXPECT_EQ(ClusterOf(ReadJob(job_path).value(), 1).value().devices(), devices) << name;
  }
}

TEST(ReadJobTest, TakesAValueThatLacksItsPrefix) {
  for (const char* text :
       {"loss: 'recompute: full' recompute: FULL  # isn't it\nmodules { recompute: selective }",
        R"({"loss": "recompute: full", "recompute": "full",
            "modules": [{"recompute": "SELECTIVE"}]})"}) {
    SCOPED_TRACE(text);
    proto::Job job;
    ASSERT_EQ(ParseProtoFile(text, "test", kJobFormatVersion, job), absl::OkStatus());
    EXPECT_EQ(job.loss(), "recompute: full");
    EXPECT_EQ(job.recompute(), proto::RECOMPUTE_FULL);
    ASSERT_EQ(job.modules_size(), 1);
    EXPECT_EQ(job.modules(0).recompute(), proto::RECOMPUTE_SELECTIVE);
  }
  proto::Job job;
  EXPECT_THAT(ParseProtoFile("recompute: FULL recompute: ALL '", "test", kJobFormatVersion, job),
              IsInvalid("not a valid Job"));
}

}  // namespace
}  // namespace apcc
