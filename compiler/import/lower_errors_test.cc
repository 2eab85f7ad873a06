// Each refusal of a program names its cause and its place.
#include "compiler/import/lower_fixture.h"

namespace apcc {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(LowerTest, RefusesMalformedLayers) {
  const std::string x = Counting({1, 4, 3, 3});
  const std::string w = Counting({2, 4, 2, 2});
  const std::string four = Counting({4});
  const std::string yes = Ints({}, {1}, proto::BOOL);
  auto einsum = [&](const char* equation) {
    return b_.Op("Einsum", {x, w}, {{"equation", equation}});
  };
  const std::pair<std::string, const char*> cases[] = {
      {b_.Op("Conv", {x, four}), "must have one rank"},
      {b_.Op("Conv", {x, w}, {{"group", 2}}), "does not suit 4 channels"},
      {b_.Op("Conv", {x, w}, {{"group", 0}}), "group=0"},
      {b_.Op("Conv", {x, w, four}), "each of the 2 channels"},
      {b_.Op("Conv", {x, w}, {{"strides", {1, 0}}}), "'strides' must be 2 numbers"},
      {b_.Op("Conv", {x, w}, {{"pads", {kMax, 0, kMax, 0}}}), "'pads' must be 4 numbers"},
      {b_.Op("Conv", {x, w}, {{"dilations", {3, 1}}}), "spans 4 does not fit"},
      {b_.Op("Conv", {x, w}, {{"kernel_shape", {3, 3}}}), "but 'W' has [2,2]"},
      {b_.Op("ConvTranspose", {x, w}), "does not suit 4 channels"},
      {b_.Op("ConvTranspose", {x, w}, {{"pads", {2, 0, 2, 0}}}), "crops all"},
      {b_.Op("MaxPool", {x}), "'kernel_shape' must be 2 numbers"},
      {b_.Op("MaxPool", {Counting({1, 1, 1, 1, 1, 1})}), "at most 3 axes"},
      {b_.Op("GlobalLpPool", {x}, {{"p", 0}}), "at least 1"},
      {b_.Op("Resize", {x}), "either 'scales' or 'sizes'"},
      {b_.Op("Resize", {x, "", four}), "must be positive"},
      {b_.Op("Resize", {x, "", "", b_.Ints({1, 4, 3, -1})}), "from 3 to -1"},
      {b_.Op("Resize", {x, "", "", b_.Ints({1, 4, 3, int64_t{1} << 40})}), "is the limit"},
      {b_.Op("BatchNormalization", {x, four, four, four, w}), "'input_var' must be a vector of 4"},
      {b_.Op("GroupNormalization", {x, four, four}, {{"num_groups", 3}}), "does not divide"},
      {b_.Op("LRN", {x}), "'size'"},
      {b_.Op("Dropout", {x, b_.Scalar(1.5), yes}), "from 0 to 1"},
      {b_.Op("RandomNormalLike", {yes}), "must be a float type"},
      {b_.Op("Attention", {x, x, x, four}), "does not broadcast to [1,4,3,3]"},
      {b_.Op("Attention", {x, x, x, "", x}), "go together"},
      {b_.Op("RotaryEmbedding", {x, four, four}), "cannot be rotated in pairs"},
      {einsum("abcd"), "is for 1 inputs"},
      {einsum("ab,ab..."), "does not suit the 4 dimensions"},
      {einsum("a..,a..."), "terms of letters"},
      {einsum("abcd,efgh->aa"), "distinct letters"},
      {einsum("aacd,efgh"), "[1,4] is not square"},
      {einsum("abcd,abcd"), "3 and 2 differ"},
  };
  for (const auto& [output, message] : cases) {
    EXPECT_THAT(Error(output), AllOf(HasSubstr("node '" + output), HasSubstr(message)));
  }
}

TEST_F(LowerTest, DimensionErrors) {
  const std::string x = b_.Input("x", proto::F32, {"batch", "seq"});
  EXPECT_THAT(Error(x), HasSubstr("--dim batch=N --dim seq=N"));
  EXPECT_THAT(Error(x, {{"bach", 1}}), AllOf(HasSubstr("'bach'"), HasSubstr("mean 'batch'")));
  EXPECT_THAT(Error(x, {{"batch", 0}, {"seq", 1}}), HasSubstr("must be positive"));
  EXPECT_THAT(Error(x, {{"batch", kMax}, {"seq", 2}}), HasSubstr("too large"));
}

TEST_F(LowerTest, ListsAllUnsupportedOperators) {
  const std::string x = b_.Op("LSTM", {b_.Op("LSTM", {b_.Op("com.example::Relu", {})})});
  EXPECT_THAT(Error(x), AllOf(HasSubstr("'LSTM': 2 nodes, such as 'LSTM_0'"),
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
      {b_.Op("Pad", {x, b_.Ints({0, 0, 0, 1})}, {{"mode", "mirror"}}), "'mirror'"},
      {b_.Op("Pad", {x, b_.Ints({0, -3, 0, 1})}, {{"mode", "edge"}}), "no item to pad with"},
      {b_.Op("BitwiseAnd", {x, x}), "must hold integers"},
      {b_.Op("TopK", {x, b_.Ints({4})}), "from 0 to 3"},
      {b_.Op("ArgMax", {Counting({0})}), "is empty"},
      {b_.Op("OneHot", {ids, Int(0), Counting({2})}), "'depth' cannot be 0"},
      {b_.Op("ScatterND", {x, Ints({1, 1}, {0}), x}), "must have the shape [1,3]"},
      {b_.Op("ScatterElements", {x, Ints({2, 3}, {2}), x}), "index 2 is outside"},
      {b_.Op("Gather", {x, ids}, {{"padding_idx", 2}}), "padding_idx=2 is outside"},
      {b_.Op("DepthToSpace", {Counting({1, 3, 1, 1})}, {{"blocksize", 2}}), "whole blocks"},
      {b_.Op("SequenceErase", {b_.Op("SequenceEmpty", {})}), "no position -1"},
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
