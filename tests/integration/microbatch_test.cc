// Micro-batches give the whole batch's result, or the program is refused. The oracle takes the
// whole batch at once.
#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "compiler/compile.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using Shards = std::vector<std::string>;

constexpr int64_t kBatch = 7;

proto::Job Inference(int count, const Shards& shards = {}, const std::string& settings = "") {
  return MakeJob(shards.empty() ? "" : "dp=2", shards,
                 absl::StrCat("microbatches { count: ", count, " ", settings, " }"));
}

proto::Job Training(int count, const Shards& shards = {}, const std::string& settings = "") {
  proto::Job job = Inference(count, shards, settings);
  job.mutable_optimizer()->set_kind(proto::Optimizer::MOMENTUM);
  job.mutable_optimizer()->set_lr(0.1);
  return job;
}

std::string Over(ProgramBuilder& b, const char* op, const std::string& x,
                 const std::vector<int64_t>& axes, bool keep = false) {
  return b.Op(op, {x, b.Ints(axes)}, {{"keepdims", keep}});
}

// A program whose output `finish` makes from a layer's result y [batch, 4] and its input x.
using Finish = std::function<std::string(ProgramBuilder&, const std::string&, const std::string&)>;
proto::Program Layer(const Finish& finish, int64_t batch = kBatch) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {batch, 4});
  b.Output(finish(b, b.Op("Tanh", {Linear(b, "fc", x, 4, 4)}), x), "out");
  return b.program();
}

// "x 0" for each input that is stacked and split along dimension 0, and "x" for a whole one.
std::vector<std::string> InputsOf(const proto::Program& program, const proto::Job& job) {
  const plan::Plan plan = MustCompile(program, job);
  std::vector<std::string> inputs;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.role() != proto::Tensor::INPUT) continue;
    inputs.emplace_back(tensor.name());
    if (tensor.has_microbatches()) {
      absl::StrAppend(&inputs.back(), " ", tensor.microbatches().dimension());
    }
  }
  return inputs;
}

// Its class weights are an input, and as many as its examples.
proto::Program Classifier() {
  ProgramBuilder b;
  const std::string weights = b.Input("class_weights", proto::F32, {kBatch});
  const std::string x = b.Input("x", proto::F32, {kBatch, 4});
  const std::string labels = b.Input("labels", proto::I64, {kBatch});
  b.Output(b.Op("SoftmaxCrossEntropyLoss", {Linear(b, "fc", x, 4, kBatch), labels, weights},
                {{"ignore_index", -100}}));
  return b.program();
}

class CountTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Microbatches, CountTest, testing::Values(2, 3, 7));

// The first micro-batch has no label at all.
TEST_P(CountTest, TheMeanIsOverTheWholeBatchsLabels) {
  HostTensor x = Ramp({kBatch, 4});
  for (double& element : x.floats) element = element / 16 - 1;
  ExpectMatchesOracle(Classifier(), Training(GetParam(), {"x=dp,_", "labels=dp"}),
                      {{"x", x},
                       {"class_weights", Floats({kBatch}, {1, 2, 3, 4, 5, 6, 7})},
                       {"labels", {proto::I64, {kBatch}, {}, {-100, -100, -100, -100, 2, 6, 0}}}});
}

// Sequence first, so that flattening leaves the batch inside. Large enough not to be folded, or
// not.
TEST_P(CountTest, DropoutMasksAreThoseOfTheWholeBatch) {
  for (const int64_t length : {3, 160}) {
    ProgramBuilder b;
    std::string x = TrainingDropout(b, b.Input("x", proto::F32, {length, kBatch, 4}), 0.5);
    x = TrainingDropout(b, Linear(b, "fc", b.Op("Reshape", {x, b.Ints({-1, 4})}), 4, 4), 0.5);
    x = TrainingDropout(b, b.Op("Transpose", {x}), 0.5);
    b.Output(MeanSquare(b, x));
    ExpectMatchesOracle(b.program(),
                        Training(GetParam(), {"x=_,dp,_"}, "inputs { pattern: 'x' dimension: 1 }"));
  }
}

// There are as many heads and positions as examples.
TEST_P(CountTest, FusedAttentionDropsTheSameWeights) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {kBatch, kBatch, kBatch, 4});
  const std::string q = b.Op("MatMul", {x, b.Parameter("weight", {4, 4}, NormalSource(0.5))});
  const std::string scores = b.Op("MatMul", {q, b.Op("Transpose", {x}, {{"perm", {0, 1, 3, 2}}})});
  b.Output(MeanSquare(b, b.Op("MatMul", {TrainingDropout(b, b.Op("Softmax", {scores}), 0.5), q})));
  const proto::Job job = Training(GetParam(), {"x=_,dp,_,_"});
  EXPECT_TRUE(absl::c_any_of(StepOf(MustSpecialize(MustCompile(b.program(), job), 0)),
                             [](const plan::Instruction& instruction) {
                               return std::holds_alternative<plan::Attention>(
                                   instruction.operation);
                             }));
  ExpectMatchesOracle(b.program(), job);
}

TEST_P(CountTest, TheLossMayBeAnyLinearFunctionOfSums) {
  const proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto& x) {
    const std::string gram = b.Op("MatMul", {b.Op("Transpose", {y}), y});
    const std::string scale = b.Parameter("scale", {4}, NormalSource(1));
    std::string loss = Over(b, "ReduceMean", b.Op("Mul", {scale, gram}), {0, 1});
    loss = b.Op("Sub", {b.Op("Add", {loss, MeanSquare(b, scale)}), MeanSquare(b, y)});
    return b.Op("Div", {b.Op("Sub", {b.Scalar(3), loss}), MeanSquare(b, x)});
  });
  ExpectMatchesOracle(program, Training(GetParam(), {"x=dp,_"}));
}

TEST_P(CountTest, InputsMayBeMixedBeforeTheModel) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {kBatch, 4});
  const std::string flipped =
      b.Op("Slice", {x, b.Ints({-1}), b.Ints({-100}), b.Ints({0}), b.Ints({-1})});
  const std::string sums = b.Op("CumSum", {x, b.Constant(IntLiteral({}, {0}))});
  const std::string centered = b.Op("Sub", {x, Over(b, "ReduceMean", x, {0}, true)});
  const std::string y = Linear(b, "fc", b.Op("Add", {flipped, sums}), 4, 4);
  b.Output(MeanSquare(b, b.Op("Sub", {y, centered})));
  ExpectMatchesOracle(b.program(), Training(GetParam(), {"x=dp,_"}));
}

// Two views of each example go through one layer, as in a Siamese network.
TEST_P(CountTest, TheBatchSurvivesConcatsAndSlicesAndMeetsWeightsOfItsOwn) {
  const proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto& x) {
    const std::string both = Linear(b, "shared", b.Op("Concat", {y, x}, {{"axis", 0}}), 4, 4);
    const auto halves = b.MultiOp(2, "Split", {both, b.Ints({kBatch, kBatch})}, {{"axis", 0}});
    const std::string own = b.Parameter("per_example", {kBatch, 4}, NormalSource(1));
    return MeanSquare(b, b.Op("Mul", {b.Op("Sub", {halves[0], b.Op("Tanh", {halves[1]})}), own}));
  });
  ExpectMatchesOracle(program, Training(GetParam(), {"x=dp,_"}));
}

TEST_P(CountTest, OutputsMayComputeAnythingOfTheWholeBatch) {
  const proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto& x) {
    b.Output(b.Op("Less", {y, x}), "flags");
    b.Output(b.Op("Reshape", {y, b.Ints({-1})}), "flat");
    b.Output(b.Op("Reshape", {b.Op("Transpose", {y}), b.Ints({-1})}), "interleaved");
    b.Output(b.Op("Sqrt", {MeanSquare(b, y)}), "root");
    b.Output(Over(b, "ReduceMin", y, {0}), "least");
    b.Output(b.Op("ArgMax", {y}, {{"axis", 1}}), "classes");
    b.Output(b.Op("MatMul", {y, b.Op("Transpose", {y})}), "pairs");
    return y;
  });
  ExpectMatchesOracle(program, Inference(GetParam(), {"x=dp,_", "out=dp,_"}));
}

TEST_P(CountTest, BuffersTakeTheWholeBatchsValues) {
  proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto&) {
    const std::string carried = b.Parameter("carried", {kBatch, 4}, NormalSource(1));
    b.NamedOp("carried:next", "Add", {y, carried});
    b.NamedOp("peak:next", "Max",
              {b.Parameter("peak", {4}, FillSource(-1)), Over(b, "ReduceMax", y, {0})});
    return MeanSquare(b, "carried:next");
  });
  for (proto::Parameter& parameter : *program.mutable_parameters()) {
    if (parameter.name().starts_with("fc.")) continue;
    parameter.set_buffer(true);
    parameter.set_next(absl::StrCat(parameter.name(), ":next"));
  }
  ExpectMatchesOracle(program, Training(GetParam(), {"x=dp,_"}));
}

TEST_P(CountTest, SpecsThatSpellOutTheBatchStillHold) {
  const proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto&) {
    return MeanSquare(b, b.NamedOp("flat", "Reshape", {y, b.Ints({-1})}));
  });
  proto::Job job = Training(GetParam(), {"x=7{dp},_", "flat=7{dp}*4"});
  proto::OpAnnotation& annotation = *job.add_ops();
  annotation.set_pattern("flat");
  annotation.add_results("7*4{dp}");
  ExpectMatchesOracle(program, job);
}

TEST(MicrobatchTest, LabelsAreCountedOnAWholeCopyAndClassWeightsAreNotSplit) {
  EXPECT_THAT(InputsOf(Classifier(), Training(2)),
              UnorderedElementsAre("class_weights", "x 0", "labels 0", "labels"));
}

// Every size is 4.
TEST(MicrobatchTest, UseTellsWhichInputsHaveTheBatch) {
  ProgramBuilder b;
  const std::string mask = b.Input("mask", proto::F32, {4, 4});
  const std::string positions = b.Input("positions", proto::F32, {1, 4, 4});
  const std::string temperature = b.Input("temperature", proto::F32, {});
  const std::string memory = b.Input("memory", proto::F32, {4, 4, 4});
  std::string x = b.Op("Add", {b.Input("x", proto::F32, {4, 4, 4}), positions});
  x = b.Op("MatMul", {x, b.Parameter("weight", {4, 4}, NormalSource(0.5))});
  const std::string scores = b.Op("MatMul", {x, b.Op("Transpose", {x}, {{"perm", {0, 2, 1}}})});
  x = b.Op("MatMul", {b.Op("Softmax", {b.Op("Add", {scores, mask})}), x});
  x = b.Op("Add", {b.Op("Mul", {x, temperature}), Over(b, "ReduceSum", memory, {0})});
  b.Output(MeanSquare(b, b.Op("Sub", {x, b.Input("target", proto::F32, {4, 4, 4})})));
  EXPECT_THAT(
      InputsOf(b.program(), Training(2)),
      UnorderedElementsAre("mask", "positions", "temperature", "memory", "x 0", "target 0"));
  ExpectMatchesOracle(b.program(), Training(3));
}

TEST(MicrobatchTest, OtherInputsFollowTheOneThatTheJobNames) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {3, 6, 4});
  const std::string y = b.Op("MatMul", {x, b.Parameter("weight", {4, 4}, NormalSource(1))});
  const std::string scaled = b.Op("Mul", {y, b.Input("scale", proto::F32, {6, 1})});
  b.Output(MeanSquare(b, b.Op("Sub", {scaled, b.Input("target", proto::F32, {3, 6, 4})})));
  const proto::Job job =
      Training(4, {}, "inputs { pattern: 'x' dimension: 1 } inputs { pattern: 'scale' }");
  EXPECT_THAT(InputsOf(b.program(), job), UnorderedElementsAre("x 1", "scale", "target 1"));
  ExpectMatchesOracle(b.program(), job);
}

TEST(MicrobatchTest, ASecondBatchIsSplitToo) {
  const proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto&) {
    const std::string other = Linear(b, "other", b.Input("unlabelled", proto::F32, {5, 4}), 4, 4);
    return b.Op("Add", {MeanSquare(b, y), MeanSquare(b, other)});
  });
  EXPECT_THAT(InputsOf(program, Training(3)), UnorderedElementsAre("x 0", "unlabelled 0"));
  ExpectMatchesOracle(program, Training(3));
}

// The batch's first half is compared with its second, or each row with its neighbour.
TEST(MicrobatchTest, AnExampleMayBeSeveralRows) {
  const Finish halves = [](ProgramBuilder& b, const auto& y, const auto&) {
    const auto both = b.MultiOp(2, "Split", {y, b.Ints({5, 5})}, {{"axis", 0}});
    return MeanSquare(b, b.Op("Sub", both));
  };
  const Finish neighbours = [](ProgramBuilder& b, const auto& y, const auto&) {
    return MeanSquare(b, Over(b, "ReduceSum", b.Op("Reshape", {y, b.Ints({5, 2, 4})}), {1}));
  };
  for (const int count : {2, 5}) {
    ExpectMatchesOracle(Layer(halves, 10), Training(count, {"x=dp,_"}));
    ExpectMatchesOracle(Layer(neighbours, 10), Training(count, {"x=dp,_"}));
  }
}

TEST(MicrobatchTest, WhatAllExamplesShareIsNoSecondBatch) {
  const proto::Program program = Layer([](ProgramBuilder& b, const auto& y, const auto&) {
    const std::string context = Linear(b, "other", b.Input("context", proto::F32, {20, 4}), 4, 4);
    return MeanSquare(b, b.Op("Mul", {y, Over(b, "ReduceMean", context, {0})}));
  });
  EXPECT_THAT(InputsOf(program, Training(3)), UnorderedElementsAre("x 0", "context"));
  EXPECT_THAT(MustCompile(program, Training(3)).message().notes(),
              Contains(AllOf(HasSubstr("other"), HasSubstr("each computes all of it"))));
  ExpectMatchesOracle(program, Training(3));
}

TEST(MicrobatchTest, AProgramMayOnlyReduceItsInputs) {
  ProgramBuilder b;
  b.Output(MeanSquare(b, b.Input("x", proto::F32, {kBatch, 4})));
  ExpectMatchesOracle(b.program(), Inference(2, {"x=dp,_"}));
}

TEST(MicrobatchTest, TheLossCrossesRanksOnceAStep) {
  auto collectives = [](int count) {
    const plan::Plan plan = MustCompile(Classifier(), Training(count, {"x=dp,_", "labels=dp"}));
    return Collectives(StepOf(MustSpecialize(plan, 0)), proto::ALL_REDUCE).size();
  };
  // The labels' count, the loss, and a bucket of gradients.
  EXPECT_THAT(collectives(2), AllOf(testing::Gt(0), testing::Le(3)));
  EXPECT_EQ(collectives(4), collectives(2));
}

proto::Program Regression(int64_t batch) {
  return Layer([](ProgramBuilder& b, const auto& y, const auto&) { return MeanSquare(b, y); },
               batch);
}

TEST(MicrobatchTest, TheCountIsLoweredToTheBatch) {
  EXPECT_THAT(MustCompile(Regression(3), Training(8)).message().notes(),
              Contains(HasSubstr("--microbatches 8 is lowered to 3")));
  ExpectMatchesOracle(Regression(3), Training(8));
  EXPECT_THAT(InputsOf(Regression(1), Training(8)), ElementsAre("x"));
}

TEST(MicrobatchTest, AJobThatDoesNotSuitTheInputsIsRefused) {
  EXPECT_THAT(CompileError(Classifier(), Training(2, {}, "inputs { pattern: 'label' }")),
              AllOf(HasSubstr("'label' matches no input"), HasSubstr("'labels'")));
  EXPECT_THAT(CompileError(Classifier(), Training(2, {}, "inputs { pattern: 'x' dimension: 2 }")),
              HasSubstr("'x': micro-batches cannot split dimension 2"));
}

TEST(MicrobatchTest, CheckNamesTheFirstInnerValueThatDiffersInAPipeline) {
  auto with = [](const char* activation) {
    return Layer([&](ProgramBuilder& b, const auto& y, const auto&) {
      const std::string flat = b.Op("Reshape", {b.Op("Transpose", {y}), b.Ints({-1, 1})});
      return MeanSquare(b, Linear(b, "head", b.NamedOp("hidden", activation, {flat}), 1, 4));
    });
  };
  proto::Job job = MakeJob("pp=2", {}, "pipeline { axis: 'pp' }");
  job.MergeFrom(Training(3));
  const proto::Program wrong = with("Sin");
  CheckOptions options = TestCheckOptions();
  options.compile = [&](const auto&, const proto::Job& each) { return Compile(wrong, each); };
  const auto report = CheckPlan(with("Cos"), job, MustCompile(wrong, job), options);
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_EQ(report->difference.value_or(Difference{}).name, "hidden");
}

// `finish` names the node at fault "culprit".
void ExpectRefused(const Finish& finish, const std::string& reason) {
  EXPECT_THAT(CompileError(Layer(finish, 8), Training(2)),
              AllOf(HasSubstr("'culprit': "), HasSubstr(reason), HasSubstr("--microbatches 1")));
}

TEST(RefusalTest, OpsThatCoupleExamples) {
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto&) {
        return MeanSquare(b, b.NamedOp("culprit", "MatMul", {y, b.Op("Transpose", {y})}));
      },
      "einsum couples the examples");
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto&) {
        return MeanSquare(b, b.NamedOp("culprit", "Softmax", {y}, {{"axis", 0}}));
      },
      "softmax couples the examples");
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto&) {
        return MeanSquare(b, b.NamedOp("culprit", "Gather", {y, b.Ints({7, 6, 5, 4, 3, 2, 1, 1})}));
      },
      "gather couples the examples");
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto&) {
        return MeanSquare(b, b.NamedOp("culprit", "Slice", {y, b.Ints({1}), b.Ints({8})}));
      },
      "slice couples the examples");
}

TEST(RefusalTest, LossesThatAreNoSum) {
  ExpectRefused([](ProgramBuilder& b, const auto& y,
                   const auto&) { return b.NamedOp("culprit", "Sqrt", {MeanSquare(b, y)}); },
                "not linear");
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto& x) {
        return b.NamedOp("culprit", "Div", {MeanSquare(b, b.Op("Mul", {y, x})), MeanSquare(b, y)});
      },
      "not linear");
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto&) {
        return b.NamedOp("culprit", "ReduceMax", {y}, {{"keepdims", 0}});
      },
      "not linear");
}

TEST(RefusalTest, SumsThatGoBackToTheExamples) {
  ExpectRefused(
      [](ProgramBuilder& b, const auto& y, const auto&) {
        return MeanSquare(b, b.NamedOp("culprit", "Sub", {y, Over(b, "ReduceSum", y, {0}, true)}));
      },
      "each example needs a result over the whole batch");
}

std::string BatchNorm(ProgramBuilder& b, const std::string& y, const std::string& x) {
  std::vector<std::string> inputs = {y};
  for (const char* name : {"scale", "bias", "mean", "variance"}) {
    inputs.push_back(b.Parameter(name, {4}, FillSource(1)));
  }
  const std::string normal =
      b.NamedOp("culprit", "BatchNormalization", inputs, {{"training_mode", 1}});
  return MeanSquare(b, b.Op("Sub", {normal, x}));
}

TEST(RefusalTest, BatchNormUnlessItTakesItsOwnStatistics) {
  ExpectRefused(BatchNorm, "--microbatch-statistics");
  const proto::Program program = Layer(BatchNorm, 8);
  auto own = [](int count) { return Training(count, {}, "own_statistics: true"); };
  EXPECT_THAT(CompileError(program, own(3)), HasSubstr("3 does not divide the batch of 8"));
  EXPECT_THAT(CompileError(program, own(8)), HasSubstr("a single value in each channel"));
  EXPECT_THAT(CheckPlan(program, own(2), MustCompile(program, own(2))).status().message(),
              HasSubstr("--microbatch-statistics cannot be checked"));
}

}  // namespace
}  // namespace apcc
