// What the operators mean.
#include <cmath>

#include "compiler/import/lower_fixture.h"

namespace apcc {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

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

TEST_F(LowerTest, AnInputMayBeEmpty) {
  Expect(b_.Op("Shape", {b_.Input("x", proto::F32, {2, 0})}), {2}, {2, 0});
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

TEST_F(LowerTest, IndicesThatCountNeedNoLookup) {
  auto lookups = [&](const std::string& output) {
    const auto lowered = Lower(output);
    ABSL_CHECK_OK(lowered);
    return llvm::count_if(lowered->nodes.back().ops,
                          llvm::IsaPred<GatherOp, ScatterAddOp, ScatterMaxOp>);
  };
  // As PyTorch exports mask[arange(512)[:, None], arange(4096)].
  auto spread = [&](const std::string& indices, int64_t rows) {
    return b_.Op("Expand",
                 {b_.Op("Reshape", {indices, b_.Ints({rows, -1, 1})}), b_.Ints({512, 4096, 1})});
  };
  const std::string rows = spread(b_.Op("Range", {Int(0), Int(512), Int(1)}), 512);
  const std::string columns = spread(b_.Op("Range", {Int(1), Int(4097), Int(1)}), 1);
  const std::string tuples = b_.Op("Concat", {rows, columns}, {{"axis", 2}});
  const std::string table = b_.Input("table", proto::F32, {512, 5000});
  const std::string block = b_.Op("GatherND", {table, tuples});
  EXPECT_EQ(lookups(block), 0);
  EXPECT_EQ(lookups(b_.Op("ScatterND", {table, tuples, block})), 0);
  EXPECT_EQ(
      lookups(b_.Op("ScatterElements", {table, b_.Op("Squeeze", {columns}), block}, {{"axis", 1}})),
      0);

  const std::string places = spread(b_.Input("places", proto::I64, {4096}), 1);
  const auto batched =
      Lower(b_.Op("GatherND", {table, b_.Op("Concat", {rows, places}, {{"axis", 2}})}));
  ASSERT_TRUE(batched.ok()) << batched.status();
  EXPECT_EQ(batched->values.back().second.getDefiningOp<GatherOp>().getBatch(), 1);
}

TEST_F(LowerTest, ExpertsAreGatheredFromTheTableAsItIs) {
  const std::string experts = b_.Input("experts", proto::F32, {4, 3, 2});
  const auto lowered = Lower(b_.Op("GatherND", {experts, b_.Input("ids", proto::I64, {5, 1})}));
  ASSERT_TRUE(lowered.ok()) << lowered.status();
  auto gather = lowered->values.back().second.getDefiningOp<GatherOp>();
  ASSERT_TRUE(gather);
  EXPECT_TRUE(gather.getTable() == lowered->values.front().second);
  EXPECT_EQ(gather.getAxis(), 0);
}

TEST_F(LowerTest, OperatorsOnIntegersAndBooleans) {
  const std::string bytes = Ints({2}, {0b1100, 0b11110001}, proto::U8);
  const std::string three = Ints({}, {3}, proto::U8);
  Expect(b_.Op("BitwiseAnd", {bytes, three}), {2}, {0, 1});
  Expect(b_.Op("BitwiseOr", {bytes, three}), {2}, {0b1111, 0b11110011});
  Expect(b_.Op("BitwiseXor", {bytes, three}), {2}, {0b1111, 0b11110010});
  Expect(b_.Op("BitwiseNot", {bytes}), {2}, {0b11110011, 0b1110});
  Expect(b_.Op("BitShift", {bytes, three}, {{"direction", "LEFT"}}), {2}, {0b1100000, 0b10001000});
  Expect(b_.Op("BitShift", {bytes, three}, {{"direction", "RIGHT"}}), {2}, {1, 0b11110});
  Expect(b_.Op("ArgMin", {Ints({3}, {0, -128, -128}, proto::I8)}), {1}, {1});
  Expect(b_.Op("ReduceL2", {b_.Ints({3, -4})}), {1}, {5});
  Expect(b_.Op("ReduceProd", {Ints({2, 0}, {})}), {1, 1}, {1});
  const std::string flags = Ints({3}, {1, 0, 1}, proto::BOOL);
  Expect(b_.Op("ScatterElements", {flags, b_.Ints({0, 0, 1}), flags}), {3}, {0, 1, 1});
  Expect(b_.Op("ScatterElements", {flags, b_.Ints({0, 0, 1}), flags}, {{"reduction", "add"}}), {3},
         {1, 1, 1});
}

TEST_F(LowerTest, InfinitiesAndNaN) {
  const std::string x = Floats({2, 2}, {-INFINITY, -INFINITY, 1, INFINITY});
  EXPECT_THAT(Evaluate(b_.Op("ReduceLogSumExp", {x, b_.Ints({1})}))->floats,
              ElementsAre(-INFINITY, INFINITY));
  const std::string holed = Floats({4}, {5, NAN, NAN, -5});
  Expect(b_.Op("ArgMax", {holed}), {1}, {1});
  Expect(b_.Op("ArgMin", {holed}, {{"select_last_index", 1}}), {1}, {2});
}

TEST_F(LowerTest, PadsLongerThanTheirAxis) {
  auto pad = [&](const char* mode) {
    return b_.Op("Pad", {Counting({3}), b_.Ints({5, 4})}, {{"mode", mode}});
  };
  Expect(pad("reflect"), {12}, {1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2});
  Expect(pad("wrap"), {12}, {1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0});
}

TEST_F(LowerTest, OldOpsetsKeepTheirMeanings) {
  const std::string x = Counting({2, 3});
  opset_ = 9;
  Expect(b_.Op("Softmax", {Floats({1, 2, 2}, {1})}), {1, 2, 2}, {0.25, 0.25, 0.25, 0.25});
  Expect(b_.Op("Hardmax", {x}, {{"axis", 0}}), {2, 3}, {0, 0, 0, 0, 0, 1});
  Expect(b_.Op("Slice", {x}, {{"starts", {1}}, {"ends", {2}}, {"axes", {1}}}), {2, 1}, {1, 4});
  Expect(b_.Op("Clip", {x}, {{"max", 2.0}}), {2, 3}, {0, 1, 2, 2, 2, 2});
  Expect(b_.Op("Pad", {Counting({1})}, {{"pads", {1, 0}}, {"value", 7.0}}), {2}, {7, 0});
  Expect(b_.Op("Unsqueeze", {Counting({2})}, {{"axes", {1}}}), {2, 1}, {0, 1});
  Expect(b_.MultiOp(2, "Split", {Counting({3})}, {{"split", {1, 2}}})[1], {2}, {1, 2});
  Expect(b_.Op("TopK", {x}, {{"k", 1}}), {2, 1}, {2, 5});
  Expect(b_.Op("OneHot", {Int(-1), Int(2), Counting({2})}), {2}, {0, 0});

  opset_ = 6;
  EXPECT_THAT(Error(b_.Op("PRelu", {x, x})),
              AllOf(HasSubstr("'PRelu'"), HasSubstr("opset 6; export with an opset_version")));
  EXPECT_THAT(Error(b_.Op("Add", {x, Counting({2})}, {{"broadcast", 1}, {"axis", 0}})),
              HasSubstr("export with an opset_version"));
  opset_ = 28;
  EXPECT_THAT(Error(x), HasSubstr("opset 28 is not supported"));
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

  // One op, so that no gradient passes through a NaN.
  EXPECT_TRUE(lowered->nodes.back().outputs.front().getDefiningOp<SoftmaxOp>());
  HostTensors state;
  const HostTensor hiding = {proto::F32, {2, 2}, {-INFINITY, -INFINITY, -INFINITY, 0}};
  const auto outputs =
      Interpret(*lowered->module->getOps<ProgramOp>().begin(), {{"mask", hiding}}, state);
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  EXPECT_THAT(outputs->at("y").floats, ElementsAre(0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1));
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

TEST_F(LowerTest, GroupNormalizationTakesAScaleForEachGroup) {
  Expect(b_.Op("GroupNormalization", {Counting({1, 4}), Floats({2}, {1, 2}), Floats({2}, {0, 10})},
               {{"num_groups", 2}, {"epsilon", 0.0}}),
         {1, 4}, {-1, 1, 8, 12});
}

TEST_F(LowerTest, UpsampleRepeatsWithoutAGather) {
  const std::string y = b_.Op("Upsample", {Ints({2}, {3, 5}), Floats({1}, {2})});
  Expect(y, {4}, {3, 3, 5, 5});
  EXPECT_TRUE(llvm::none_of(Lower(y)->nodes.back().ops, llvm::IsaPred<GatherOp>));
}

}  // namespace
}  // namespace apcc
