// The evaluation program of a training plan: what it computes, and how it shares training's arena.
#include "ir/plan/evaluation.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/verifier.h"
#include "runtime/session.h"
#include "runtime/testing/allocations.h"
#include "support/status_is.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kSgd[] = "optimizer { kind: SGD lr: 0.1 }";
constexpr char kAdam[] = "optimizer { kind: ADAM lr: 0.1 }";

using Layer = std::function<std::string(ProgramBuilder&, const std::string&)>;

// y = layer(2 x), and the loss is the mean of its squares.
proto::Program Doubling(const Layer& layer) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {6, 8});
  const std::string y = layer(b, b.Op("Mul", {x, b.Parameter("w", {8}, FillSource(2))}));
  b.Output(MeanSquare(b, y), "loss");
  b.Output(y, "y");
  return b.program();
}

proto::Program Mlp() {
  ProgramBuilder b;
  const std::string hidden = Linear(b, "up", b.Input("x", proto::F32, {6, 8}), 8, 10);
  const std::string y = Linear(b, "down", TrainingDropout(b, b.Op("Tanh", {hidden}), 0.25), 10, 3);
  b.Output(MeanSquare(b, y), "loss");
  b.Output(y, "y");
  return b.program();
}

proto::Job MlpJob(std::string_view rest = kAdam) {
  return MakeJob("dp=4,tp=3", {"x=dp,_", "up.weight=_,tp"}, rest);
}

// Every element of its input is `value`.
class Batch {
 public:
  explicit Batch(double value) : bytes_(Floats({6, 8}, std::vector(48, value)).ToBytes()) {}
  const runtime::TensorViews& views() const { return views_; }

 private:
  std::string bytes_;
  runtime::TensorViews views_ = {{"x", {proto::F32, {6, 8}, bytes_}}};
};

runtime::Session Start(const plan::Plan& plan, bool evaluates = true) {
  return runtime::Session::Create(
             plan,
             {.threads = 1, .evaluates = evaluates, .stream_delay_seed = 3, .poison_memory = true})
      .value();
}

std::vector<double> Evaluated(const plan::Plan& plan, std::string_view output) {
  runtime::Session session = Start(plan);
  ABSL_EXPECT_OK(session.Evaluate(Batch(1).views()));
  return FloatsRead(session.ReadEvaluated(output));
}

std::string Draws(ProgramBuilder& b) { return b.Op("RandomUniform", {}, {{"shape", {6, 1}}}); }

// Stochastic depth as timm and torchvision spell it.
std::string ScaledBernoulli(ProgramBuilder& b, const std::string& x) {
  const std::string mask = b.Op("Bernoulli", {b.Constant(FloatLiteral({6, 1}, {0.7}))});
  return b.Op("Mul", {x, b.Op("Div", {mask, b.Scalar(0.7)})});
}

// As transformers does. So near to 1, the division must not be overlooked.
std::string RoundedDown(ProgramBuilder& b, const std::string& x) {
  const std::string mask = b.Op("Floor", {b.Op("Add", {b.Scalar(0.995), Draws(b)})});
  return b.Op("Mul", {b.Op("Div", {x, b.Scalar(0.995)}), mask});
}

std::string FilledWithZeros(ProgramBuilder& b, const std::string& x) {
  const std::string kept = b.Op("Where", {b.Op("Less", {Draws(b), b.Scalar(0.3)}), b.Scalar(0), x});
  return b.Op("Mul", {kept, b.Scalar(1 / 0.7)});
}

TEST(EvaluationTest, EverySpellingOfDropoutIsOff) {
  const Layer usual = [](ProgramBuilder& b, const std::string& x) {
    return TrainingDropout(b, x, 0.25);
  };
  const Layer of_all = [](ProgramBuilder& b, const std::string& x) {
    return TrainingDropout(b, x, 1);
  };
  for (const Layer& layer :
       std::vector<Layer>{usual, of_all, ScaledBernoulli, RoundedDown, FilledWithZeros}) {
    const plan::Plan plan = MustCompile(Doubling(layer), MakeJob("dp=4", {"x=dp,_"}, kSgd));
    EXPECT_THAT(plan.message().notes(), IsEmpty());
    EXPECT_THAT(Evaluated(plan, "y"), Each(2));
    EXPECT_THAT(Evaluated(plan, "loss"), ElementsAre(4));
  }
}

TEST(EvaluationTest, NamesRandomNumbersThatAreNoDropout) {
  const Layer noise = [](ProgramBuilder& b, const std::string& x) {
    return b.Op("Add", {x, b.NamedOp("noise", "RandomNormalLike", {x})});
  };
  const Layer unscaled = [](ProgramBuilder& b, const std::string& x) {
    const std::string chances = b.Constant(FloatLiteral({6, 1}, {0.7}));
    return b.Op("Mul", {x, b.NamedOp("noise", "Bernoulli", {chances})});
  };
  for (const Layer& layer : {noise, unscaled}) {
    const plan::Plan plan = MustCompile(Doubling(layer), MakeJob("", {}, kSgd));
    EXPECT_THAT(plan.message().notes(), ElementsAre(HasSubstr("random numbers at node 'noise',")));
  }
}

TEST(EvaluationTest, NamesABufferThatTheModelUpdatesInAWayOfItsOwn) {
  for (const bool reads_next : {false, true}) {
    ProgramBuilder b;
    const std::string x = b.Input("x", proto::F32, {6, 8});
    const std::string next =
        b.Op("Add", {b.Parameter("running_mean", {8}, FillSource(0)), b.Scalar(1)});
    const std::string y = b.Op("Mul", {x, b.Parameter("w", {8}, FillSource(2))});
    b.Output(MeanSquare(b, reads_next ? b.Op("Sub", {y, next}) : y), "loss");
    proto::Program program = b.program();
    program.mutable_parameters(0)->set_buffer(true);
    program.mutable_parameters(0)->set_next(next);
    EXPECT_THAT(MustCompile(program, MakeJob("", {}, kSgd)).message().notes(),
                ElementsAre(HasSubstr(reads_next ? "the next value of 'running_mean'"
                                                 : "does not read 'running_mean'")));
  }
}

TEST(EvaluationTest, ChangesNoBitOfTrainingAndAgreesWithTheProgramAlone) {
  const plan::Plan plan = MustCompile(Mlp(), MlpJob());
  runtime::Session plain =
      Start(MustCompile(Mlp(), MlpJob(kAdam + std::string(" no_evaluation: true"))), false);
  runtime::Session session = Start(plan);
  runtime::Session alone = Start(plan::EvaluationAlone(plan).value(), false);
  for (int step = 0; step < 3; ++step) {
    ABSL_ASSERT_OK(session.Evaluate(Batch(-1).views()));
    ABSL_ASSERT_OK(alone.Step(Batch(-1).views()));
    // Only `session` trains.
    EXPECT_EQ(FloatsRead(session.ReadEvaluated("y")) == FloatsRead(alone.ReadTensor("y")),
              step == 0);

    ABSL_ASSERT_OK(plain.Step(Batch(step).views()));
    ABSL_ASSERT_OK(session.Step(Batch(step).views()));
    EXPECT_FALSE(session.ReadEvaluated("y").ok());
    ABSL_ASSERT_OK(session.Evaluate(Batch(5).views()));
    for (const char* name : {"loss", "up.weight", "down.bias", "up.bias:exp_avg"}) {
      EXPECT_EQ(FloatsRead(session.ReadTensor(name)), FloatsRead(plain.ReadTensor(name))) << name;
    }
  }
}

TEST(EvaluationTest, CostsTrainingNoMemoryAndAloneHasNoOptimizerState) {
  const plan::Plan plan = MustCompile(Mlp(), MlpJob());
  const plan::Plan without =
      MustCompile(Mlp(), MlpJob(kAdam + std::string(" no_evaluation: true")));
  EXPECT_EQ(MustEstimate(plan).peak_memory_bytes, MustEstimate(without).peak_memory_bytes);
  EXPECT_THAT(plan::EvaluationAlone(without).status().message(), HasSubstr("--no-evaluation"));

  const plan::Plan alone = plan::EvaluationAlone(plan).value();
  const plan::Plan of_sgd = plan::EvaluationAlone(MustCompile(Mlp(), MlpJob(kSgd))).value();
  ABSL_EXPECT_OK(plan::Verify(alone));
  EXPECT_EQ(MustEstimate(alone).peak_memory_bytes, MustEstimate(of_sgd).peak_memory_bytes);
  for (const proto::Tensor& tensor : plan.message().evaluation().tensors()) {
    EXPECT_FALSE(tensor.has_source()) << tensor.name();
    EXPECT_NE(tensor.role(), proto::Tensor::OPTIMIZER_STATE) << tensor.name();
  }
}

TEST(EvaluationTest, AllocatesNothing) {
  const plan::Plan plan = MustCompile(Doubling(ScaledBernoulli), MakeJob("dp=2", {"x=dp,_"}, kSgd));
  runtime::Session session = Start(plan);
  const Batch batch(1);
  const int64_t before = runtime::AllocationCount();
  for (int step = 0; step < 3; ++step) {
    ASSERT_TRUE(session.Step(batch.views()).ok());
    ASSERT_TRUE(session.Evaluate(batch.views()).ok());
  }
  EXPECT_EQ(runtime::AllocationCount(), before);
}

TEST(EvaluationTest, TrainingHoldsAConstantThatOnlyEvaluationReads) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {6, 8});
  const std::string y = b.Op("Mul", {x, b.Parameter("w", {8}, FillSource(2))});
  const auto rows = [&](const std::vector<double>& values) {
    return b.Constant(FloatLiteral({6, 1}, values));
  };
  b.Output(MeanSquare(b, b.Op("Mul", {y, rows({1, 2, 1, 2, 1, 2})})), "loss");
  b.Output(b.Op("ReduceSum", {b.Op("Add", {y, rows({0, 1, 2, 3, 4, 5})}), b.Ints({1})}), "sums");
  const plan::Plan plan = MustCompile(b.program(), MakeJob("dp=4", {"x=dp,_"}, kSgd));
  EXPECT_EQ(
      std::ranges::count(plan.message().tensors(), proto::Tensor::CONSTANT, &proto::Tensor::role),
      2);
  EXPECT_THAT(Evaluated(plan, "loss"), ElementsAre(10));
  EXPECT_THAT(Evaluated(plan, "sums"), ElementsAre(16, 24, 32, 40, 48, 56));
}

TEST(EvaluationTest, LeavesOutAnOutputThatWouldRaiseThePeak) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {6, 8});
  const std::string y = b.Op("Mul", {x, b.Parameter("w", {8}, FillSource(2))});
  b.Output(MeanSquare(b, y), "loss");
  b.Output(b.Op("Expand", {y, b.Ints({1 << 14, 6, 8})}), "huge");
  const plan::Plan plan = MustCompile(b.program(), MakeJob("", {}, kSgd));
  EXPECT_THAT(plan.message().notes(), ElementsAre(HasSubstr("does not give 'huge'")));
  EXPECT_LT(MustEstimate(plan).peak_memory_bytes, 1 << 14);
  EXPECT_THAT(Evaluated(plan, "loss"), ElementsAre(4));
}

template <typename Message>
Message& Named(google::protobuf::RepeatedPtrField<Message>* messages, std::string_view name) {
  return *std::ranges::find(*messages, name, &Message::name);
}

TEST(EvaluationTest, TheVerifierRefusesAProgramThatDisagreesWithTraining) {
  const proto::Plan good = MustCompile(Mlp(), MlpJob()).message();
  const auto refusal = [&](const std::function<void(proto::Plan&, proto::Stage&)>& damage) {
    proto::Plan message = good;
    damage(*message.mutable_evaluation(), *message.mutable_evaluation()->mutable_stages(0));
    return std::string(plan::Verify(plan::Plan::Create(message).value()).message());
  };
  EXPECT_THAT(refusal([](proto::Plan& plan, proto::Stage&) {
                plan.mutable_meshes(0)->mutable_axes(0)->set_name("other");
              }),
              HasSubstr("meshes are not training's"));
  EXPECT_THAT(refusal([](proto::Plan& plan, proto::Stage&) {
                Named(plan.mutable_tensors(), "up.bias").set_type(proto::I32);
              }),
              HasSubstr("'up.bias' is i32"));
  EXPECT_THAT(
      refusal([](proto::Plan& plan, proto::Stage&) {
        const int index = Named(plan.mutable_tensors(), "up.bias").sharding();
        plan.mutable_shardings(index)->mutable_dimensions(0)->mutable_factors(0)->clear_axes();
      }),
      HasSubstr("'up.bias' has another layout"));
  EXPECT_THAT(refusal([](proto::Plan&, proto::Stage& stage) {
                Named(stage.mutable_buffers(), "up.bias").set_offset(stage.arena_bytes() - 256);
              }),
              HasSubstr("'up.bias' is not where training keeps"));
  EXPECT_THAT(refusal([&](proto::Plan&, proto::Stage& stage) {
                auto training = good.stages(0).buffers();
                Named(stage.mutable_buffers(), "x")
                    .set_offset(Named(&training, "up.bias:exp_avg").offset());
              }),
              HasSubstr("where training keeps buffer"));
  EXPECT_THAT(refusal([](proto::Plan&, proto::Stage& stage) {
                stage.set_arena_bytes(stage.arena_bytes() + 256);
              }),
              HasSubstr("needs an arena of"));
  EXPECT_THAT(refusal([](proto::Plan&, proto::Stage& stage) {
                *stage.mutable_sections(0)->add_instructions() = stage.startup(0);
              }),
              HasSubstr("it writes buffer"));
  EXPECT_THAT(
      refusal([](proto::Plan&, proto::Stage& stage) {
        auto& instructions = *stage.mutable_sections(0)->mutable_instructions();
        instructions.erase(std::ranges::find_if(instructions, &proto::Instruction::has_wait));
      }),
      HasSubstr("the evaluation program: rank 0: race"));
}

}  // namespace
}  // namespace apcc
