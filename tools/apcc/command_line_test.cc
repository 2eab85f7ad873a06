#include "tools/apcc/command_line.h"

#include <filesystem>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "apcc/commands.h"
#include "compiler/import/program_builder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/plan.pb.h"
#include "runtime/safetensors.h"
#include "support/exit_status.h"
#include "support/file.h"
#include "support/proto_file/proto_file.h"

namespace apcc::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

struct Result {
  int status = 0;
  std::string out;
  std::string err;
};

Result Apcc(std::string_view line) {
  std::ostringstream out;
  std::ostringstream err;
  const int status = RunCommandLine(absl::StrSplit(line, ' ', absl::SkipEmpty()), out, err);
  return {status, out.str(), err.str()};
}

std::string Output(std::string_view line) {
  const Result result = Apcc(line);
  EXPECT_EQ(result.status, kSuccess) << line << "\n" << result.err;
  return result.out;
}

proto::Plan PlanIn(const std::string& path) {
  proto::Plan plan;
  CHECK_OK(ReadProtoFile(path, 1, plan));
  return plan;
}

// Each test has a folder with `model`, the sum of x * layer.0.w * layer.1.w for weights of 1, and
// `data`, in which x is f32[4,2] of 1.
class CommandLineTest : public testing::Test {
 protected:
  CommandLineTest() {
    const std::string folder =
        testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
    std::filesystem::create_directories(folder);
    std::filesystem::current_path(folder);

    ProgramBuilder b("model");
    std::string x = b.Input("x", proto::F32, {"batch", 2});
    for (const char* name : {"layer.0.w", "layer.1.w"}) {
      x = b.Op("Mul", {x, b.Parameter(name, {2}, FillSource(1))});
    }
    b.Output(b.Op("ReduceSum", {x}, {{"keepdims", 0}}), "loss");
    CHECK_OK(WriteProtoFile("model", b.program()));

    const std::vector<float> ones(8, 1);
    const std::string_view bytes(reinterpret_cast<const char*>(ones.data()), 8 * sizeof(float));
    CHECK_OK(runtime::WriteSafetensors("data", {{"x", {proto::F32, {4, 2}, bytes}}}));
  }

  static std::string CompileOnTwoRanks(std::string_view flags) {
    return Output(
        absl::StrCat("compile --dim batch=4 --mesh dp=2 --shard x=dp,_ model -o plan ", flags));
  }
};

TEST_F(CommandLineTest, HelpHasExamples) {
  std::vector<std::string> commands = {""};
  for (const api::CommandInfo& command : api::ListCommands()) commands.push_back(command.name);
  ASSERT_THAT(commands, testing::Contains("compile"));
  for (const std::string& command : commands) {
    EXPECT_THAT(Output(absl::StrCat(command, " --help")),
                AllOf(HasSubstr("Examples:"), HasSubstr(absl::StrCat("\n  apcc ", command))));
  }
  EXPECT_THAT(Output("--version"), AllOf(StartsWith("apcc 0.1.0\n"), HasSubstr("Plan 1")));
}

TEST_F(CommandLineTest, BadUsageIsNamedAndWritesNothing) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "Usage:"},
      {"train model", "'train' is not a command"},
      {"compile model", "--output is required"},
      {"compile -o plan", "MODEL is required"},
      {"compile --unheard-of 1 model -o plan", "no flag '--unheard-of'"},
      {"compile model -o plan --mseh dp=2", "did you mean '--mesh'"},
      {"compile model -o plan --dim batch=4 seq=2", "unexpected argument 'seq=2'"},
      {"compile model -o plan --mesh dp=2 --mesh tp=2", "more than once"},
      {"compile model -o plan --dim batch", "NAME=SIZE"},
      {"compile model -o plan --shard x", "GLOB=SPEC"},
      {"compile model -o plan --attention flash", "neither fused nor unfused"},
      {"compile model -o plan --mesh tp=2 --sequence-parallel sp", "which no mesh has"},
      {"compile model -o plan --init w", "GLOB=NUMBER"},
      {"compile model -o plan --init w=normal(1)", "GLOB=NUMBER"},
      {"compile model -o plan --init w=uniform(1,0)", "the lower first"},
      {"compile model -o plan --init w=inf", "not finite"},
      {"compile model -o plan --output-gradients", "add --optimizer"},
      {"show model --json", "--json needs --why"},
      {"show model --why x --rank 0", "leave --rank out"},
      {"compile model -o plan --memory 80G", "is not a size"},
      {"compile model -o plan --optimizer sgd --lr nan", "not a finite number"},
      {"compile model -o plan --optimizer sgd --lr -1", "lr is -1"},
      {"compile model -o plan --lr 0.1", "no optimizer"},
      {"compile model -o plan --lr", "--lr needs a value"},
      {"compile model -o --json", "--output needs a value"},
      {"compile model -o ./model", "would overwrite"},
      {"compile absent -o absent/plan", "absent/plan"},
      {"run model --steps 1.5", "not a whole number"},
      {"run model --backend tpu", "no 'tpu' back end"},
      {"run model --no-cuda-graph", "needs --backend cuda"},
      {"verify model", "model"},
      {"verify data", "'data' is a safetensors file; expected a Plan"},
      {"verify \x1b[2J", "\\x1b[2J"},
  };
  for (const auto& [line, message] : cases) {
    const Result result = Apcc(line);
    EXPECT_EQ(result.status, kBadInput) << line;
    EXPECT_THAT(result.err, HasSubstr(message)) << line;
    EXPECT_EQ(result.out, "") << line;
    EXPECT_FALSE(std::filesystem::exists("plan")) << line;
  }
}

TEST_F(CommandLineTest, FlagsOverrideTheJobFile) {
  CHECK_OK(WriteFileAtomically("job", R"(
      dims { key: "batch" value: 6 }
      meshes { name: "A" axes { name: "dp" size: 3 } ranks: [2, 1, 0] }
      shard { pattern: "x" spec: "_,_" mesh: "A" }
      optimizer { kind: ADAM lr: 0.5 beta1: 0.8 })"));
  EXPECT_THAT(CompileOnTwoRanks("--job job --optimizer sgd"), HasSubstr("[4{dp}, 2]"));
  const proto::Job job = PlanIn("plan").job();
  EXPECT_EQ(job.optimizer().kind(), proto::Optimizer::SGD);
  EXPECT_EQ(job.optimizer().lr(), 0.5);

  CHECK_OK(WriteFileAtomically("job", "meshes { name: 'A' } meshes { name: 'B' }"));
  EXPECT_THAT(Apcc("compile model --job job --mesh dp=2 -o plan").err, HasSubstr("job has 2"));
}

TEST_F(CommandLineTest, FlagsReachTheJob) {
  CompileOnTwoRanks(
      "--optimizer sgd --attention unfused --sequence-parallel dp --init layer.0.w=uniform(-1,2) "
      "--stop-gradient layer.1.w --keep-output loss --output-gradients --allow-unused-inputs "
      "--allow-lost-updates");
  const proto::Job job = PlanIn("plan").job();
  EXPECT_EQ(job.attention(), proto::Job::UNFUSED);
  EXPECT_EQ(job.sequence_parallel(), "dp");
  EXPECT_EQ(job.initializers(0).source().uniform().high(), 2);
  EXPECT_EQ(job.stop_gradient(0), "layer.1.w");
  EXPECT_EQ(job.keep_outputs(0), "loss");
  EXPECT_TRUE(job.output_gradients() && job.allow_unused_inputs() && job.allow_lost_updates());
}

TEST_F(CommandLineTest, WhyRefusesATableThatIsAbsentOrDamaged) {
  CompileOnTwoRanks("");
  proto::Plan plan = PlanIn("plan");
  const auto refusal = [&] {
    CHECK_OK(WriteProtoFile("plan", plan));
    const Result result = Apcc("show plan --why *");
    EXPECT_EQ(result.status, kBadInput);
    return result.err;
  };
  for (int i = 0; i < plan.values_size(); ++i) {
    plan.mutable_values(i)->clear_causes();
    plan.mutable_values(i)->add_causes()->set_from(i);
  }
  EXPECT_THAT(refusal(), HasSubstr("form a cycle"));
  plan.clear_values();
  EXPECT_THAT(refusal(), AllOf(HasSubstr("older apcc"), HasSubstr("compile it again")));
}

TEST_F(CommandLineTest, CompileFoldsRepeatedLayers) {
  EXPECT_THAT(CompileOnTwoRanks(""), ContainsRegex(R"(layer\.\{0\.\.1\}\.w +2 +\[2\] +f32\[2\])"));
}

TEST_F(CommandLineTest, EstimateWarnsOfAPlanThatDoesNotFit) {
  const std::string compiled = CompileOnTwoRanks("--json");
  EXPECT_EQ(Output("estimate plan --json"), compiled);
  const Result result = Apcc("estimate plan --memory 1 --json");
  EXPECT_EQ(result.status, kSuccess);
  EXPECT_THAT(result.out, ContainsRegex("\"fits\": ?false"));
  EXPECT_THAT(result.err, StartsWith("apcc: warning: the plan does not fit"));
}

TEST_F(CommandLineTest, RunPrintsALinePerStepAndSaves) {
  // Each gradient is 4, so the weights become 0.5 and then 0.25.
  CompileOnTwoRanks("--optimizer sgd --lr 0.125");
  EXPECT_THAT(Output("run plan --data data --steps 2 --json --save-weights tuned"),
              MatchesRegex(R"(\{"step":0,"loss":8\.0,"seconds":[0-9.e-]+,)"
                           R"("samples_per_second":[0-9.e+]+,"grad_norm":8\.0,"lr":0\.125\})"
                           "\n"
                           R"(\{"step":1,"loss":2\.0,[^}]*\})"
                           "\n"));
  EXPECT_THAT(Output("run plan --data data --weights tuned --json"), HasSubstr("\"loss\":0.5,"));
  EXPECT_THAT(Apcc("run plan").err, HasSubstr("x: f32[4,2]"));
  EXPECT_THAT(Apcc("run plan --data data --outputs data").err, HasSubstr("would overwrite"));
}

TEST_F(CommandLineTest, ALossThatIsNotFiniteEndsTheRun) {
  CompileOnTwoRanks("--optimizer sgd --lr 1e30");
  const Result result = Apcc("run plan --data data --steps 9 --json --save-weights tuned");
  EXPECT_EQ(result.status, kFailure);
  EXPECT_THAT(result.out, HasSubstr(R"({"step":1,"loss":null,)"));
  EXPECT_THAT(result.err, HasSubstr("step 1: the loss is inf"));
  EXPECT_FALSE(std::filesystem::exists("tuned"));
}

TEST_F(CommandLineTest, EveryLoadVerifies) {
  CompileOnTwoRanks("--optimizer sgd");
  EXPECT_EQ(Output("verify plan --json"), "{\"ok\":true,\"ranks\":2}\n");
  proto::Plan plan = PlanIn("plan");
  for (proto::Section& section : *plan.mutable_stages(0)->mutable_sections()) {
    google::protobuf::erase_if(*section.mutable_instructions(),
                               [](const proto::Instruction& i) { return i.has_wait(); });
  }
  CHECK_OK(WriteProtoFile("plan", plan));
  for (const char* line : {"verify plan", "show plan", "estimate plan", "run plan --data data"}) {
    const Result result = Apcc(line);
    EXPECT_EQ(result.status, kFailure) << line;
    EXPECT_THAT(result.err, HasSubstr("plan fails verification")) << line;
  }
}

TEST_F(CommandLineTest, CheckReportsBothLosses) {
  EXPECT_EQ(Output("check model --dim batch=4 --mesh dp=2 --shard x=dp,_ --optimizer momentum "
                   "--data data --steps 1 --json"),
            R"({"ok":true,"steps":[{"step":0,"loss":8.0,"oracle_loss":8.0}],"warnings":[]})"
            "\n");
}

TEST_F(CommandLineTest, OutputThatCannotBeWrittenFails) {
  std::ostream closed(nullptr);
  std::ostringstream err;
  EXPECT_EQ(RunCommandLine({"--version"}, closed, err), kFailure);
  EXPECT_THAT(err.str(), HasSubstr("standard output"));
}

}  // namespace
}  // namespace apcc::cli
