// An op that the caller declares trains as the ONNX operator that it stands for.
#include <cmath>
#include <stdexcept>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"
#include "tests/api/support.h"

namespace apcc::api {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

const float* In(const KernelCall& call, int i) {
  return static_cast<const float*>(call.inputs[i].data);
}
float* Out(const KernelCall& call) { return static_cast<float*>(call.output.data); }

// Softmax along the second dimension, which is wrong on a part of a row.
absl::Status Softmax(const KernelCall& call) {
  const int64_t width = call.output.shape[1];
  for (int64_t row = 0; row < call.output.shape[0] * width; row += width) {
    float sum = 0;
    for (int64_t i = row; i < row + width; ++i) sum += Out(call)[i] = std::exp(In(call, 0)[i]);
    for (int64_t i = row; i < row + width; ++i) Out(call)[i] /= sum;
  }
  return absl::OkStatus();
}

absl::Status SoftmaxGradient(const KernelCall& call) {
  Softmax(call).IgnoreError();
  const int64_t width = call.output.shape[1];
  for (int64_t row = 0; row < call.output.shape[0] * width; row += width) {
    float mean = 0;
    for (int64_t i = row; i < row + width; ++i) mean += Out(call)[i] * In(call, 1)[i];
    for (int64_t i = row; i < row + width; ++i) Out(call)[i] *= In(call, 1)[i] - mean;
  }
  return absl::OkStatus();
}

Model MlpWith(const std::string& activation, const std::vector<CustomOp>& ops = {}) {
  ModelBuilder b;
  for (const CustomOp& op : ops) b.Declare(op);
  BuildMlp(b, activation);
  return Must(b.Build());
}

Model CustomMlp(double flops = 1) {
  return MlpWith("rows", {{"rows", "bd->bd", "d", {"rows_gradient"}, flops},
                          {"rows_gradient", "bd,bd->bd", "d"}});
}

Job Momentum(Flags flags) {
  flags.insert(flags.end(), {{"--dim", "batch=7"}, {"--optimizer", "momentum"}, {"--lr", "0.5"}});
  return JobOf(flags);
}

TEST(CustomOpTest, TrainsAsTheOracleInAnyLayout) {
  const std::vector<double> expected = OracleLosses(MlpWith("Softmax"), Momentum({}), 7, 4);
  for (const Flags& flags : std::vector<Flags>{
           {},
           {{"--mesh", "dp=3,tp=2"}, {"--shard", "x=dp,_"}, {"--shard", "up.weight=_,tp"}},
           {{"--mesh", "tp=3"}, {"--shard", "activation=_,tp"}, {"--recompute", "full"}},
           {{"--mesh", "pp=2"},
            {"--pipeline", "pp"},
            {"--microbatches", "3"},
            {"--schedule", "zero-bubble"}},
           {{"--auto", ""}, {"--cluster", "cpu:1x4"}}}) {
    const Plan plan = Must(Compile(CustomMlp(), Momentum(flags)));
    Session session = Must(Session::Create(
        plan, {.kernels = {{"rows", Softmax}, {"rows_gradient", SoftmaxGradient}}}));
    EXPECT_THAT(Losses(session, 7, 4), Pointwise(DoubleNear(1e-5), expected)) << plan.JobText();
  }
}

TEST(CustomOpTest, KeepsItsTypesInMixedPrecision) {
  const Plan plan = Must(Compile(CustomMlp(), Momentum({{"--precision", "bf16"}})));
  Session session = Must(
      Session::Create(plan, {.kernels = {{"rows", Softmax}, {"rows_gradient", SoftmaxGradient}}}));
  EXPECT_THAT(Losses(session, 7, 3),
              Pointwise(DoubleNear(0.01), OracleLosses(MlpWith("Softmax"), Momentum({}), 7, 3)));
}

TEST(CustomOpTest, ALetterThatTheResultLacksIsSummedOverRanks) {
  ModelBuilder b;
  b.Declare({.name = "powers", .equation = "n->p", .sizes = {{'p', 2}}});
  b.Output(b.Op("powers", {b.Input("x", kF32, {5})}), "sums");
  auto powers = [](const KernelCall& call) {
    EXPECT_LE(call.inputs[0].shape[0], 2);
    Out(call)[0] = Out(call)[1] = 0;
    for (int64_t i = 0; i < call.inputs[0].shape[0]; ++i) {
      Out(call)[0] += In(call, 0)[i];
      Out(call)[1] += In(call, 0)[i] * In(call, 0)[i];
    }
    return absl::OkStatus();
  };
  const Plan plan = Must(Compile(Must(b.Build()), JobOf({{"--mesh", "a=4"}, {"--shard", "x=a"}})));
  Session session = Must(Session::Create(plan, {.kernels = {{"powers", powers}}}));
  const std::vector<float> x = {1, 2, 3, 4, 5};
  ASSERT_TRUE(session.Step({{"x", TensorRef(x.data(), {5})}}).ok());
  EXPECT_THAT(FloatsOf(Must(session.Read("sums"))), ::testing::ElementsAre(15, 55));
}

TEST(CustomOpTest, ItsCostIsPriced) {
  auto seconds = [](double flops) {
    return Must(EstimatePlan(Must(Compile(CustomMlp(flops), Momentum({}))), "h100:1x1"))
        .step_seconds;
  };
  // 70 points, on a device of under 100 TFLOP/s without tensor cores.
  EXPECT_GT(seconds(1e12) - seconds(0), 0.7);
}

TEST(CustomOpTest, BadDeclarationsAreNamed) {
  const std::vector<std::pair<std::vector<CustomOp>, std::string>> cases = {
      {{{"f", "bd"}}, "no '->'"},
      {{{"f", "bb->b"}}, "twice"},
      {{{"f", "b->b"}}, "2 dimensions"},
      {{{"f", "bd->be"}}, "needs a size"},
      {{{"f", "bd->bd", "z"}}, "'z'"},
      {{{"f", "bd->bd"}}, "declares no gradients"},
      {{{"f", "bd->bd", "", {"g"}}}, "not declared"},
      {{{"f", "bd->bd", "", {"g"}}, {"g", "bd,bd->db"}}, "is both"},
      {{{"f", "bd->bd"}, {"Relu", "b->b"}}, "ONNX has"}};
  for (const auto& [ops, words] : cases) {
    EXPECT_THAT(Compile(MlpWith("f", ops), Momentum({})).status(),
                StatusIs(kInvalid, HasSubstr(words)));
  }
}

TEST(CustomOpTest, AMissingOrFailingKernelIsAnError) {
  const Plan plan =
      Must(Compile(CustomMlp(), Momentum({{"--mesh", "dp=2"}, {"--shard", "x=dp,_"}})));
  EXPECT_THAT(Session::Create(plan, {.kernels = {{"rows", Softmax}}}).status(),
              StatusIs(kInvalid, HasSubstr("'rows_gradient' has no kernel")));
  auto throws = [](const KernelCall& call) {
    if (call.rank == 1) throw std::runtime_error("no luck");
    return Softmax(call);
  };
  Session session = Must(
      Session::Create(plan, {.kernels = {{"rows", throws}, {"rows_gradient", SoftmaxGradient}}}));
  EXPECT_THAT(
      session.Step(Batch(7, 0).inputs()).status().message(),
      ::testing::AllOf(HasSubstr("rank 1"), HasSubstr("'activation'"), HasSubstr("no luck")));
}

}  // namespace
}  // namespace apcc::api
