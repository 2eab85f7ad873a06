// A session trains as the oracle does, on the caller's own tensors.
#include <array>
#include <future>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "apcc/commands.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"
#include "tests/api/support.h"

namespace apcc::api {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

Job Adam(const std::string& mesh, Flags more = {}) {
  more.insert(more.end(), {{"--dim", "batch=8"},
                           {"--mesh", mesh},
                           {"--shard", "x=dp,_"},
                           {"--optimizer", "adam"},
                           {"--lr", "0.05"}});
  return JobOf(more);
}

Session Started(const Job& job, const SessionOptions& options = {}) {
  return Must(Session::Create(Must(Compile(Mlp(), job)), options));
}

TEST(SessionTest, TrainsAsTheOracleAfterARoundTripThroughFiles) {
  const Job job = Adam("dp=3,tp=2", {{"--shard", "up.weight=_,tp"}, {"--zero", "3"}});
  const std::string folder = ::testing::TempDir();
  ASSERT_TRUE(Mlp().Save(folder + "/mlp.json").ok());
  const Plan compiled =
      Must(Compile(Must(Model::Load(folder + "/mlp.json")), Must(Job::Parse(job.ToText()))));
  ASSERT_TRUE(Must(Plan::Parse(compiled.Serialize())).Save(folder + "/mlp.plan").ok());
  Session session = Must(Session::Create(Must(Plan::Load(folder + "/mlp.plan"))));
  EXPECT_THAT(Losses(session, 8, 4), Pointwise(DoubleNear(1e-5), OracleLosses(Mlp(), job, 8, 4)));

  std::ostringstream out;
  EXPECT_TRUE(RunCommand("verify", {{"PLAN", folder + "/mlp.plan"}}, out, out).ok());
  EXPECT_THAT(out.str(), HasSubstr("verified for 6 ranks"));
}

TEST(SessionTest, EightCompilesRunAtOnce) {
  const Model model = Mlp();
  auto compile = [&](int i) {
    const Job job = i % 2 == 0 ? Adam(absl::StrCat("dp=", i + 1))
                               : JobOf({{"--dim", "batch=64"},
                                        {"--auto", ""},
                                        {"--optimizer", "sgd"},
                                        {"--cluster", absl::StrCat("cpu:1x", i + 1)}});
    return Must(Must(Compile(model, job)).ToText());
  };
  std::array<std::future<std::string>, 8> plans;
  for (int i = 0; i < 8; ++i) plans[i] = std::async(std::launch::async, compile, i);
  for (auto& plan : plans) plan.wait();
  for (int i = 0; i < 8; ++i) EXPECT_EQ(plans[i].get(), compile(i));
}

TEST(SessionTest, GradientsWithoutAnOptimizerLetTheCallerUpdate) {
  constexpr float kRate = 0.5;
  for (const Flags& flags : std::vector<Flags>{
           {{"--mesh", "dp=2"}, {"--zero", "2"}},
           {{"--mesh", "pp=2,dp=2"}, {"--pipeline", "pp"}, {"--microbatches", "3"}}}) {
    Job job = JobOf(flags);
    job.BindDim("batch", 8);
    job.Shard("x", "dp,_");
    Job sgd = job;
    ASSERT_TRUE(sgd.Set({{"--optimizer", "sgd"}, {"--lr", absl::StrCat(kRate)}}).ok());
    job.ReturnGradients();
    Session session = Started(job);
    std::vector<double> losses;
    for (int step = 0; step < 3; ++step) {
      losses.push_back(Losses(session, 8, 1, step).front());
      for (const std::string name : {"up.weight", "down.weight"}) {
        const Tensor gradient = Must(session.Read(name + ":gradient"));
        std::vector<float> weight(gradient.bytes.size() / sizeof(float));
        ASSERT_TRUE(session.ReadInto(name, TensorRef(weight.data(), gradient.shape)).ok());
        for (size_t i = 0; i < weight.size(); ++i) weight[i] -= kRate * gradient.data<float>()[i];
        ASSERT_TRUE(session.Write(name, TensorRef(weight.data(), gradient.shape)).ok());
      }
    }
    EXPECT_THAT(losses, Pointwise(DoubleNear(1e-5), OracleLosses(Mlp(), sgd, 8, 3)));
  }
}

TEST(SessionTest, StateMovesToAnotherMeshInMemoryAndThroughACheckpoint) {
  const Flags schedule = {
      {"--lr-schedule", "cosine"}, {"--warmup-steps", "2"}, {"--total-steps", "8"}};
  Flags staged = schedule;
  staged.insert(staged.end(), {{"--pipeline", "pp"}, {"--microbatches", "2"}, {"--zero", "1"}});
  const std::vector<double> all = OracleLosses(Mlp(), Adam("dp=1", schedule), 8, 6);
  const std::vector<double> expected(all.begin() + 3, all.end());
  Session first = Started(Adam("dp=3", schedule));
  Losses(first, 8, 3);

  Session copied = Started(Adam("pp=2,dp=2", staged));
  ASSERT_TRUE(copied.CopyStateFrom(first).ok());
  EXPECT_THAT(Losses(copied, 8, 3, 3), Pointwise(DoubleNear(1e-5), expected));

  const std::string folder = ::testing::TempDir() + "/checkpoint";
  ASSERT_TRUE(first.SaveCheckpoint(folder).ok());
  Session resumed = Started(Adam("pp=2,dp=2", staged), {.resume = folder});
  EXPECT_EQ(resumed.steps(), 3);
  EXPECT_THAT(Losses(resumed, 8, 3, 3), Pointwise(DoubleNear(1e-5), expected));

  Session other = Started(JobOf({{"--dim", "batch=8"}, {"--optimizer", "momentum"}}));
  EXPECT_THAT(other.CopyStateFrom(first),
              StatusIs(kInvalid, HasSubstr("other models or optimizers")));
}

TEST(SessionTest, ALearningRateThatIsSetReplacesThePlans) {
  Job slow = Adam("dp=2");
  ASSERT_TRUE(slow.Set({{"--lr", "1e-6"}}).ok());
  Session session = Started(slow);
  ASSERT_TRUE(session.SetLearningRate(0.05).ok());
  EXPECT_THAT(Losses(session, 8, 3),
              Pointwise(DoubleNear(1e-5), OracleLosses(Mlp(), Adam("dp=2"), 8, 3)));
}

TEST(SessionTest, ALearningRateThatIsSetOutlastsACheckpoint) {
  const auto with_rate = [](const std::string& rate) {
    Job job = Adam("dp=2");
    ABSL_CHECK_OK(job.Set({{"--lr", rate}}));
    return job;
  };
  const std::vector<double> all = OracleLosses(Mlp(), Adam("dp=2"), 8, 4);
  const std::string folder = ::testing::TempDir() + "/set_rate";
  Session first = Started(with_rate("0.25"));
  ASSERT_TRUE(first.SetLearningRate(0.05).ok());
  Losses(first, 8, 1);
  ASSERT_TRUE(first.SaveCheckpoint(folder).ok());
  // A session that has only resumed passes it on.
  ASSERT_TRUE(Started(with_rate("0.25"), {.resume = folder}).SaveCheckpoint(folder).ok());
  Session resumed = Started(with_rate("0.25"), {.resume = folder});
  EXPECT_THAT(resumed.notes(), IsEmpty());
  EXPECT_THAT(Losses(resumed, 8, 3, 1),
              Pointwise(DoubleNear(1e-5), std::vector(all.begin() + 1, all.end())));

  Session changed = Started(with_rate("0.125"), {.resume = folder});
  EXPECT_THAT(changed.notes(), ElementsAre(HasSubstr("set to 0.05 in place of 0.25")));
  EXPECT_EQ(Must(changed.Step(Batch(8, 1).inputs())).lr, 0.125);
}

TEST(SessionTest, InputsKeepWhatTheirTemporariesHeld) {
  const Batch batch(8, 0);
  Inputs inputs = {{"x", TensorRef(batch.x.data<float>(), {8, 6})}};
  inputs["y"] = Batch(8, 0).y;
  const Inputs copy = std::exchange(inputs, Inputs());
  // These would take the memory of what has been freed.
  const std::vector<Shape> shapes(8, {-1, -1});
  const std::vector<Tensor> tensors(8, Wave({8, 3}, 7));
  const std::vector<double> expected = OracleLosses(Mlp(), Adam("dp=2"), 8, 2);
  Session session = Started(Adam("dp=2"));
  EXPECT_NEAR(Must(session.Step(copy)).loss.value(), expected[0], 1e-5);

  const Batch next(8, 1);
  const std::map<std::string, DLTensor> plain = {{"x", next.x}, {"y", next.y}};
  EXPECT_NEAR(Must(session.Step(plain)).loss.value(), expected[1], 1e-5);
}

TEST(SessionTest, AFailedEvaluationLeavesTheState) { ExpectToOutlastAFailedEvaluation({}); }

TEST(SessionTest, AFailedStepEndsOnlyAPlanThatChangesWeights) {
  const Flags flags = {{"--mesh", "dp=2"}, {"--shard", "ids=dp"}};
  Session inferring = Must(Session::Create(Must(Compile(Lookup(), JobOf(flags)))));
  const Tensor table = Wave({5, 3}, 9);
  ASSERT_TRUE(inferring.Write("table", table).ok());
  EXPECT_TRUE(absl::IsOutOfRange(inferring.Step(Ids(0, 5)).status()));
  EXPECT_FALSE(inferring.Read("loss").ok());
  ASSERT_TRUE(inferring.Step(Ids(0, 0)).ok());
  float sum = 0;
  for (int i = 0; i < 3; ++i) sum += table.data<float>()[i] * table.data<float>()[i];
  EXPECT_NEAR(FloatsOf(Must(inferring.Read("loss")))[0], sum / 3, 1e-6);

  Job job = JobOf(flags);
  ASSERT_TRUE(job.Set({{"--optimizer", "sgd"}}).ok());
  Session training = Must(Session::Create(Must(Compile(Lookup(), job)), {.evaluates = true}));
  EXPECT_TRUE(absl::IsOutOfRange(training.Step(Ids(0, 5)).status()));
  EXPECT_THAT(training.Evaluate(Ids(0, 0)).status().message(), HasSubstr("an earlier step failed"));
  EXPECT_THAT(training.Read("table").status().message(), HasSubstr("an earlier step failed"));
}

TEST(SessionTest, EvaluatesStridedInputsAndChangesNothing) {
  Session session = Started(Adam("dp=2"), {.evaluates = true});
  const Batch batch(8, 0);
  std::vector<float> columns(1 + 48);
  for (int i = 0; i < 48; ++i) columns[1 + i % 6 * 8 + i / 6] = batch.x.data<float>()[i];
  DLTensor transposed = batch.x;
  std::array<int64_t, 2> strides = {1, 8};
  transposed.data = columns.data();
  transposed.byte_offset = sizeof(float);
  transposed.strides = strides.data();
  const std::vector<double> expected = OracleLosses(Mlp(), Adam("dp=2"), 8, 2);
  EXPECT_NEAR(FloatsOf(Must(session.Evaluate({{"x", transposed}, {"y", batch.y}})).at("loss"))[0],
              expected[0], 1e-5);
  EXPECT_THAT(Losses(session, 8, 2), Pointwise(DoubleNear(1e-5), expected));
}

TEST(SessionTest, BadTensorsAreNamedAndTheSessionGoesOn) {
  Session session = Started(Adam("dp=2"));
  const Batch batch(8, 0);
  auto step_with = [&](auto change) {
    DLTensor x = batch.x;
    change(x);
    return session.Step({{"x", x}, {"y", batch.y}}).status();
  };
  EXPECT_THAT(step_with([](DLTensor& x) { x.data = nullptr; }),
              StatusIs(kInvalid, HasSubstr("'x': its data is null")));
  EXPECT_THAT(step_with([](DLTensor& x) { x.dtype = kI32; }),
              StatusIs(kInvalid, HasSubstr("takes f32[8,6]")));
  EXPECT_THAT(step_with([](DLTensor& x) { x.dtype.lanes = 4; }).message(), HasSubstr("4 lanes"));
  EXPECT_THAT(step_with([](DLTensor& x) { x.device.device_type = kDLMetal; }).message(),
              HasSubstr("neither"));
  EXPECT_THAT(session.Write("up.wieght", batch.x).message(), HasSubstr("'up.weight'"));
  EXPECT_THAT(session.ReadInto("up.weight", batch.x), StatusIs(kInvalid, HasSubstr("f32[6,10]")));
  EXPECT_THAT(Losses(session, 8, 1),
              Pointwise(DoubleNear(1e-5), OracleLosses(Mlp(), Adam("dp=2"), 8, 1)));
}

TEST(CompileTest, FaultsOfModelsAndJobsAreNamed) {
  ModelBuilder b;
  b.Tie("missing", "alias");
  EXPECT_THAT(b.Build().status(), StatusIs(kInvalid, HasSubstr("'missing'")));
  Job job = Adam("dp=2");
  const std::string before = job.ToText();
  EXPECT_THAT(job.Set({{"--zerro", "1"}}), StatusIs(kInvalid, HasSubstr("--zero")));
  EXPECT_THAT(job.Set({{"--dim", "batch=4"}, {"--shard", "x"}}),
              StatusIs(kInvalid, HasSubstr("GLOB=SPEC")));
  EXPECT_EQ(job.ToText(), before);
  job.Decompose("softmax");
  EXPECT_THAT(Compile(Mlp(), job).status(), StatusIs(kInvalid, HasSubstr("'softmax'")));
}

TEST(CompileTest, ASearchExplainsItselfAndCanBeStopped) {
  const Job job = JobOf({{"--dim", "batch=65536"},
                         {"--cluster", "cpu:1x4"},
                         {"--optimizer", "sgd"},
                         {"--microbatches", "1"}});
  const SearchResult found = Must(Search(Mlp(), job));
  const Estimate estimate = Must(EstimatePlan(found.plan));
  EXPECT_GT(estimate.step_seconds, found.lower_bound_seconds);
  EXPECT_FALSE(found.alternatives.empty());
  // Weights, gradients and two moments, and each parameter's count of steps.
  EXPECT_EQ(Must(EstimatePlan(Must(Compile(Mlp(), Adam("dp=2"))))).model_state_bytes,
            4 * 4 * (60 + 30) + 2 * 8);
  EXPECT_LT(Must(EstimatePlan(found.plan, "h100:1x4")).step_seconds, estimate.step_seconds);
  EXPECT_TRUE(absl::IsCancelled(Search(Mlp(), job, {.should_stop = [] { return true; }}).status()));
}

}  // namespace
}  // namespace apcc::api
