#include "compiler/import/lower_program.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "absl/log/absl_check.h"
#include "compiler/import/program_builder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/dialect/builder.h"
#include "ir/dialect/interpreter.h"
#include "mlir/IR/Verifier.h"

namespace apcc {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::Pointwise;

using Numbers = std::vector<double>;

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

class LowerTest : public testing::Test {
 protected:
  std::string Floats(const Shape& shape, const Numbers& values) {
    return b_.Constant(FloatLiteral(shape, values));
  }
  std::string Ints(const Shape& shape, const std::vector<int64_t>& values,
                   ElementType type = proto::I64) {
    return b_.Constant(IntLiteral(shape, values, type));
  }
  std::string Int(int64_t value) { return Ints({}, {value}); }
  // 0, 1, 2...
  std::string Counting(const Shape& shape) {
    Numbers values(ElementCount(shape));
    std::iota(values.begin(), values.end(), 0);
    return Floats(shape, values);
  }

  // Lowers what `output` needs, so that a test can build several bad nodes.
  absl::StatusOr<LoweredProgram> Lower(const std::string& output,
                                       const std::map<std::string, int64_t>& dims = {}) {
    proto::Program program = b_.program();
    program.add_outputs(output);
    std::vector<std::string> needed = {output};
    for (int n = program.nodes_size() - 1; n >= 0; --n) {
      const proto::Node& node = program.nodes(n);
      if (std::ranges::find_first_of(needed, node.outputs()) == needed.end()) {
        program.mutable_nodes()->DeleteSubrange(n, 1);
      } else {
        llvm::append_range(needed, node.inputs());
      }
    }
    return LowerProgram(program, dims, context_);
  }

  absl::StatusOr<HostTensor> Evaluate(const std::string& output) {
    absl::StatusOr<LoweredProgram> lowered = Lower(output);
    ABSL_CHECK_OK(lowered);
    ABSL_CHECK(mlir::succeeded(mlir::verify(*lowered->module)));
    return EvaluateConstant(
        std::ranges::find(lowered->values, output, [](auto& v) { return v.first; })->second);
  }

  void Expect(const std::string& output, const Shape& shape, const Numbers& expected) {
    SCOPED_TRACE(output);
    const absl::StatusOr<HostTensor> result = Evaluate(output);
    ASSERT_TRUE(result.ok()) << result.status();
    Numbers values(result->size());
    for (int64_t i = 0; i < result->size(); ++i) values[i] = result->AsDouble(i);
    EXPECT_EQ(result->shape, shape);
    EXPECT_THAT(values, Pointwise(DoubleNear(1e-6), expected));
  }

  std::string Error(const std::string& output, const std::map<std::string, int64_t>& dims = {}) {
    const absl::Status status = Lower(output, dims).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) || absl::IsUnimplemented(status)) << status;
    return std::string(status.message());
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  ProgramBuilder b_;
};

TEST_F(LowerTest, ElementwiseOperatorsBroadcast) {
  const std::string column = Floats({2, 1}, {10, 1});
  const std::string row = Counting({3});
  Expect(b_.Op("Sub", {column, row}), {2, 3}, {10, 9, 8, 1, 0, -1});
  Expect(b_.Op("Where", {b_.Op("Greater", {column, row}), row, b_.Scalar(7)}), {2, 3},
         {0, 1, 2, 0, 7, 7});
  Expect(b_.Op("Mean", {row, row, b_.Scalar(3)}), {3}, {1, 5.0 / 3, 7.0 / 3});
  Expect(b_.Op("Clip", {row, "", b_.Scalar(1.5)}), {3}, {0, 1, 1.5});
  Expect(b_.Op("Pow", {b_.Ints({2, 3}), Int(3)}), {2}, {8, 27});
  Expect(b_.Op("Mod", {b_.Ints({-4, 7, 6}), b_.Ints({3, -3, -3})}), {3}, {2, -2, 0});
  Expect(b_.Op("Cast", {b_.Scalar(-2.7)}, {{"to", 7}}), {}, {-2});
}

TEST_F(LowerTest, Activations) {
  Expect(b_.Op("Gelu", {b_.Scalar(1)}), {}, {0.8413447});
  Expect(b_.Op("Gelu", {b_.Scalar(1)}, {{"approximate", "tanh"}}), {}, {0.8411920});
  EXPECT_THAT(Evaluate(b_.Op("Relu", {Floats({3}, {-1, 2, NAN})}))->floats,
              ElementsAre(0, 2, IsNan()));
}

TEST_F(LowerTest, ShapesComeFromBoundInputs) {
  const std::string x = b_.Input("x", proto::F32, {"batch", 2, 3});
  const std::string batch = b_.Op("Shape", {x}, {{"end", 1}});
  const std::string shape = b_.Op("Concat", {batch, b_.Ints({-1})}, {{"axis", 0}});
  const auto lowered = Lower(b_.Op("Reshape", {x, shape}), {{"batch", 5}});
  ASSERT_TRUE(lowered.ok()) << lowered.status();
  EXPECT_THAT(ShapeOf(lowered->values.back().second), ElementsAre(5, 6));
}

TEST_F(LowerTest, Rearranging) {
  const std::string x = Counting({2, 3});
  Expect(b_.Op("Transpose", {x}), {3, 2}, {0, 3, 1, 4, 2, 5});
  Expect(b_.Op("Reshape", {x, b_.Ints({0, -1, 1})}), {2, 3, 1}, {0, 1, 2, 3, 4, 5});
  Expect(b_.Op("Flatten", {x}, {{"axis", 0}}), {1, 6}, {0, 1, 2, 3, 4, 5});
  const std::string padded = b_.Op("Unsqueeze", {Counting({2}), b_.Ints({-1, 0})});
  Expect(b_.Op("Squeeze", {padded, b_.Ints({0})}), {2, 1}, {0, 1});
  Expect(b_.Op("Expand", {padded, b_.Ints({1, 2})}), {1, 2, 2}, {0, 0, 1, 1});
  Expect(b_.Op("Tile", {Counting({2, 2}), b_.Ints({1, 2})}), {2, 4}, {0, 1, 0, 1, 2, 3, 2, 3});
  Expect(b_.Op("Range", {Int(10), Int(3), Int(-3)}), {3}, {10, 7, 4});
  Expect(b_.Op("Range", {Int(3), Int(2), Int(5)}), {0}, {});
  Expect(b_.Op("ConstantOfShape", {b_.Ints({2})}, {{"value", IntLiteral({1}, {4})}}), {2}, {4, 4});
}

TEST_F(LowerTest, SlicesClampAndStep) {
  auto slice = [&](int64_t start, int64_t end, int64_t step) {
    return b_.Op("Slice", {Counting({5}), b_.Ints({start}), b_.Ints({end}), "", b_.Ints({step})});
  };
  Expect(slice(-2, kMax, 1), {2}, {3, 4});
  Expect(slice(kMin, kMax, 2), {3}, {0, 2, 4});
  Expect(slice(-1, kMin, -1), {5}, {4, 3, 2, 1, 0});
  Expect(slice(kMax, 0, kMin), {1}, {4});
  Expect(slice(4, 2, 1), {0}, {});
}

TEST_F(LowerTest, SplitsPadsAndTriangles) {
  const std::string x = Counting({2, 3});
  Expect(b_.MultiOp(2, "Split", {x}, {{"axis", 1}, {"num_outputs", 2}})[1], {2, 1}, {2, 5});
  const std::string parts = b_.Op("SplitToSequence", {x, Int(2)}, {{"axis", -1}});
  Expect(b_.Op("SequenceAt", {parts, Int(-2)}), {2, 2}, {0, 1, 3, 4});
  Expect(b_.Op("Pad", {x, b_.Ints({0, -1, 0, 1}), b_.Scalar(9)}), {2, 3}, {1, 2, 9, 4, 5, 9});
  Expect(b_.Op("Trilu", {x, Int(1)}), {2, 3}, {0, 1, 2, 0, 0, 5});
  Expect(b_.Op("Trilu", {x}, {{"upper", 0}}), {2, 3}, {0, 0, 0, 3, 4, 0});
}

TEST_F(LowerTest, GathersWrapNegativeIndices) {
  const std::string x = Counting({2, 3});
  Expect(b_.Op("Gather", {x, b_.Ints({-1, 0})}, {{"axis", 1}}), {2, 2}, {2, 0, 5, 3});
  Expect(b_.Op("GatherElements", {x, Ints({1, 2}, {-1, 0})}), {1, 2}, {3, 1});
  Expect(b_.Op("GatherND", {x, Ints({2, 2}, {1, -1, 0, 1})}), {2}, {5, 1});
  Expect(b_.Op("GatherND", {x, Ints({2, 1}, {2, 0})}, {{"batch_dims", 1}}), {2}, {2, 3});
  // [0,3] is not [1,0].
  EXPECT_FALSE(Evaluate(b_.Op("GatherND", {x, Ints({1, 2}, {0, 3})})).ok());
}

TEST_F(LowerTest, ReductionsAndNorms) {
  const std::string x = Counting({2, 3});
  Expect(b_.Op("ReduceSum", {x, b_.Ints({-1})}), {2, 1}, {3, 12});
  Expect(b_.Op("ReduceMean", {x}, {{"axes", {0}}, {"keepdims", 0}}), {3}, {1.5, 2.5, 3.5});
  Expect(b_.Op("ReduceMin", {Ints({2}, {5, -128}, proto::I8)}), {1}, {-128});
  Expect(b_.Op("CumSum", {x, Int(1)}, {{"exclusive", 1}}), {2, 3}, {0, 0, 1, 0, 3, 7});
  const std::string logits = Floats({2}, {0, std::log(3)});
  Expect(b_.Op("Softmax", {logits}), {2}, {0.25, 0.75});
  Expect(b_.Op("LogSoftmax", {logits}), {2}, {std::log(0.25), std::log(0.75)});

  // Mean 3, variance 4.
  const auto norm =
      b_.MultiOp(3, "LayerNormalization", {Floats({2}, {1, 5}), Floats({2}, {3, 6}), b_.Scalar(1)},
                 {{"epsilon", 5.0}});
  Expect(norm[0], {2}, {-1, 5});
  Expect(norm[1], {1}, {3});
  Expect(norm[2], {1}, {1.0 / 3});
  Expect(b_.Op("RMSNormalization", {Floats({2}, {1, 7}), b_.Scalar(5)}, {{"epsilon", 0.0}}), {2},
         {1, 7});
}

TEST_F(LowerTest, CrossEntropyCountsOnlyValidLabels) {
  // Each row's probabilities are 1/4 and 3/4.
  const double high = std::log(3);
  const std::string scores = Floats({3, 2}, {0, high, 0, high, 0, high});
  const double first = std::log(4);
  const double last = std::log(4.0 / 3);
  auto loss = [&](const char* reduction, const std::string& weights) {
    return b_.Op("SoftmaxCrossEntropyLoss", {scores, b_.Ints({0, -100, 1}), weights},
                 {{"ignore_index", -100}, {"reduction", reduction}});
  };
  Expect(loss("none", ""), {3}, {first, 0, last});
  Expect(loss("sum", ""), {}, {first + last});
  Expect(loss("mean", ""), {}, {(first + last) / 2});
  Expect(loss("mean", Floats({2}, {1, 3})), {}, {(first + (3 * last)) / 4});
  Expect(b_.Op("NegativeLogLikelihoodLoss", {Counting({1, 2, 2}), Ints({1, 2}, {1, 0})}), {},
         {-1.5});
}

TEST_F(LowerTest, MatrixProducts) {
  Expect(b_.Op("MatMul", {Counting({2, 2}), Floats({2}, {1, 10})}), {2}, {10, 32});
  Expect(b_.Op("MatMul", {Counting({2, 1, 1, 2}), Counting({2, 2, 1})}), {2, 2, 1, 1},
         {1, 3, 3, 13});
  Expect(b_.Op("Gemm", {Counting({1, 2}), Counting({2, 2}), Floats({2}, {10, 20})},
               {{"transB", 1}, {"alpha", 2.0}, {"beta", 0.5}}),
         {1, 2}, {7, 16});
}

TEST_F(LowerTest, AttentionAveragesWhatEachQuerySees) {
  const std::string queries = Floats({1, 2, 2, 1}, {0});
  const std::string values = Floats({1, 1, 2, 1}, {2, 4});
  Expect(b_.Op("Attention", {queries, values, values}, {{"is_causal", 1}}), {1, 2, 2, 1},
         {2, 3, 2, 3});
  Expect(b_.Op("Attention", {queries, values, values, Ints({2, 2}, {0, 0, 0, 1}, proto::BOOL)}),
         {1, 2, 2, 1}, {0, 4, 0, 4});
}

TEST_F(LowerTest, AHiddenRowNeverPassesThroughNaN) {
  const std::string mask = b_.Input("mask", proto::F32, {2, 2});
  const std::string p = b_.Op("Softmax", {b_.Op("Add", {Floats({3, 2, 2}, {1}), mask})});
  auto lowered = Lower(b_.NamedOp("y", "Where", {b_.Op("IsNaN", {p}), b_.Scalar(0), p}));
  ASSERT_TRUE(lowered.ok()) << lowered.status();
  ASSERT_TRUE(mlir::succeeded(mlir::verify(*lowered->module)));

  // The softmax that gradients pass through.
  const std::vector<Operation*>& ops = lowered->nodes.back().ops;
  const auto softmax = llvm::find_if(ops, llvm::IsaPred<SoftmaxOp>);
  ASSERT_TRUE(softmax != ops.end());
  ProgramOp program = *lowered->module->getOps<ProgramOp>().begin();
  Builder(program, program.getLoc()).Output("softmax", (*softmax)->getResult(0));
  HostTensors state;
  const HostTensor hiding = {proto::F32, {2, 2}, {-INFINITY, -INFINITY, -INFINITY, 0}};
  const auto outputs = Interpret(program, {{"mask", hiding}}, state);
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  EXPECT_THAT(outputs->at("y").floats, ElementsAre(0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1));
  EXPECT_THAT(outputs->at("softmax").floats, testing::Each(testing::Not(IsNan())));
}

TEST_F(LowerTest, KeepsNamesAndDoesNotBroadcastAWeight) {
  const std::string x = b_.Input("x", proto::F32, {4, 5, 2});
  const auto scope = b_.Module("fc");
  const std::string weight = b_.Parameter("weight", {2, 3}, FillSource(1));
  b_.Tie(weight, "head.weight");
  const std::string y = b_.NamedOp("y", "MatMul", {x, "head.weight"});
  const auto lowered = Lower(b_.Op("Dropout", {y}));
  ASSERT_TRUE(lowered.ok()) << lowered.status();

  EXPECT_THAT(llvm::to_vector(llvm::make_first_range(lowered->values)),
              ElementsAre("x", "fc.weight", "head.weight", "fc.y", "fc.Dropout_0"));
  const LoweredNode& matmul = lowered->nodes[0];
  ASSERT_EQ(matmul.ops.size(), 1);
  EXPECT_EQ(llvm::cast<EinsumOp>(matmul.ops[0]).getEquation().str(), "amk,kn->amn");
  EXPECT_TRUE(matmul.inputs[1] == lowered->values[1].second);
  EXPECT_EQ(SourceNameOf(matmul.ops[0]->getLoc()).module, "fc");
  EXPECT_TRUE(lowered->nodes[1].ops.empty());
  EXPECT_TRUE(lowered->nodes[1].outputs == matmul.outputs);
}

TEST_F(LowerTest, RefusesOnlyActiveDropout) {
  const std::string training = Ints({}, {1}, proto::BOOL);
  Expect(b_.Op("Dropout", {Counting({2}), b_.Scalar(0), training}), {2}, {0, 1});
  Expect(b_.Op("Dropout", {Counting({2}), b_.Scalar(0.5)}), {2}, {0, 1});
  EXPECT_THAT(Error(b_.Op("Dropout", {Counting({2}), b_.Scalar(0.1), training})),
              HasSubstr("eval mode"));
}

TEST_F(LowerTest, DimensionErrors) {
  const std::string x = b_.Input("x", proto::F32, {"batch", "seq"});
  EXPECT_THAT(Error(x), HasSubstr("--dim batch=N --dim seq=N"));
  EXPECT_THAT(Error(x, {{"bach", 1}}), AllOf(HasSubstr("'bach'"), HasSubstr("mean 'batch'")));
  EXPECT_THAT(Error(x, {{"batch", 0}, {"seq", 1}}), HasSubstr("must be positive"));
  EXPECT_THAT(Error(x, {{"batch", kMax}, {"seq", 2}}), HasSubstr("too large"));
}

TEST_F(LowerTest, ListsAllUnsupportedOperators) {
  const std::string x = b_.Op("Conv", {b_.Op("Conv", {b_.Op("com.example::Relu", {})})});
  EXPECT_THAT(Error(x), AllOf(HasSubstr("'Conv': 2 nodes, such as 'Conv_0'"),
                              HasSubstr("'com.example::Relu': 1 node")));
}

TEST_F(LowerTest, NameErrors) {
  const std::string x = b_.Input("pixels", proto::F32, {2});
  EXPECT_THAT(Error(b_.Op("Neg", {"pixel"})),
              AllOf(HasSubstr("node 'Neg_0'"), HasSubstr("mean 'pixels'")));
  EXPECT_THAT(Error("y"), HasSubstr("output 'y'"));
  EXPECT_THAT(Error(b_.NamedOp(x, "Neg", {x})), HasSubstr("defined twice"));
}

TEST_F(LowerTest, BadNodesAreLocatedErrors) {
  const std::string x = Counting({2, 3});
  const std::string ids = b_.Input("ids", proto::I64, {2});
  const std::string parts = b_.Op("SplitToSequence", {x});
  const std::pair<std::string, std::string> cases[] = {
      {b_.Op("Add", {x}), "input 2 is missing"},
      {b_.Op("Max", {x, ""}), "input 2 is missing"},
      {b_.Op("Neg", {x, x}), "at most 1 inputs"},
      {b_.MultiOp(2, "Neg", {x})[0], "at most 1 outputs"},
      {b_.Op("Add", {x, ids}), "must be f32 too"},
      {b_.Op("Exp", {ids}), "must hold floats"},
      {b_.Op("Neg", {parts}), "must be a tensor"},
      {b_.Op("SequenceAt", {parts, Int(2)}), "no position 2"},
      {b_.Op("Add", {x, Counting({2})}), "Add(f32[2,3], f32[2]): the shapes"},
      {b_.Op("MatMul", {x, x}), "3 and 2 differ"},
      {b_.Op("Gemm", {x, x, Counting({3})}, {{"transB", 1}}), "does not broadcast to [2,2]"},
      {b_.Op("Softmax", {x}, {{"axis", 2}}), "no axis 2"},
      {b_.Op("Softmax", {x}, {{"axis", "last"}}), "must be one integer"},
      {b_.Op("Softmax", {x}, {{"temperature", 2.0}}), "'temperature' is not supported"},
      {b_.Op("Pad", {x, b_.Ints({0, 0, 0, 1})}, {{"mode", "reflect"}}), "'reflect'"},
      {b_.Op("Pad", {x, b_.Ints({0, kMin, 0, 0})}), "crops more"},
      {b_.Op("Reshape", {x, b_.Ints({4, -1})}), "6 elements do not fill [4,-1]"},
      {b_.Op("Reshape", {x, ids}), "depends on 'ids'"},
      {b_.Op("Expand", {x, b_.Ints({kMax, 1, 1})}), "too large"},
      {b_.Op("Transpose", {x}, {{"perm", {1, 1}}}), "named twice"},
      {b_.Op("Range", {Int(0), Int(1), Int(0)}), "never reaches"},
      {b_.Op("Gather", {x, Int(2)}), "index 2 is outside"},
      {b_.MultiOp(2, "Split", {x, b_.Ints({1, 2})})[0], "do not make up"},
      {b_.Op("Concat", {x, Counting({2})}, {{"axis", 1}}), "must agree"},
      {b_.Op("SoftmaxCrossEntropyLoss", {x, b_.Ints({0})}), "need labels"},
  };
  for (const auto& [output, message] : cases) {
    EXPECT_THAT(Error(output), AllOf(HasSubstr("node '" + output), HasSubstr(message)));
  }
}

TEST_F(LowerTest, RefusesAParameterWhoseValuesDoNotFit) {
  EXPECT_THAT(Error(b_.Parameter("w", {2}, LiteralSource(FloatLiteral({3}, {1})))),
              HasSubstr("parameter 'w': its values are f32[3], not f32[2]"));
}

}  // namespace
}  // namespace apcc
