// A concat of many unequal operands: where each lands, and which part of the gradient it gets.
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

constexpr int kOperands = 40;
constexpr int64_t kRows = 3;

int64_t WidthOf(int operand) { return 1 + operand * operand % 7; }
// The others are constants, which take room but get no gradient.
bool IsTrained(int operand) { return operand % 5 != 2; }

// Operand I is filled with I. The loss is the sum of y * g, so that g is the gradient of y.
proto::Program Joined(int64_t columns) {
  ProgramBuilder b;
  std::vector<std::string> operands;
  operands.reserve(kOperands);
  for (int i = 0; i < kOperands; ++i) {
    const Shape shape = {kRows, WidthOf(i)};
    operands.push_back(IsTrained(i) ? b.Parameter(absl::StrCat("w", i), shape, FillSource(i))
                                    : b.Constant(FloatLiteral(shape, {static_cast<double>(i)})));
  }
  const std::string y = b.NamedOp("y", "Concat", operands, {{"axis", 1}});
  b.Output(SumOfAll(b, b.Op("Mul", {y, b.Input("g", proto::F32, {kRows, columns})})), "loss");
  return b.program();
}

TEST(ConcatTest, EachOperandHasItsOwnColumnsOfTheResultAndOfTheGradient) {
  std::vector<int> owners;
  for (int i = 0; i < kOperands; ++i) owners.insert(owners.end(), WidthOf(i), i);
  const int64_t columns = std::ssize(owners);
  const HostTensor g = Ramp({kRows, columns});
  std::vector<double> y(g.size());
  std::vector<std::vector<double>> gradients(kOperands);
  for (int64_t element = 0; element < g.size(); ++element) {
    y[element] = owners[element % columns];
    gradients[owners[element % columns]].push_back(g.floats[element]);
  }

  for (const char* layout : {"g=_,_", "g=a,_", "g=_,a"}) {
    SCOPED_TRACE(layout);
    const proto::Job job = MakeJob(
        "a=2", {layout}, "optimizer { kind: SGD lr: 0 } output_gradients: true keep_outputs: 'y'");
    const NamedTensors outputs = ExpectMatchesOracle(Joined(columns), job, {{"g", g}});
    EXPECT_EQ(outputs.at("y").floats, y);
    for (int i = 0; i < kOperands; ++i) {
      if (!IsTrained(i)) continue;
      EXPECT_EQ(outputs.at(absl::StrCat("w", i, ":gradient")).floats, gradients[i]) << i;
    }
  }
}

// A micro-batch of x says nothing about z, which is as long and lies beside it in the concat.
TEST(ConcatTest, AnOperandIsNotTakenForTheBatchOfItsNeighbour) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {8, 4});
  const std::string z = b.Input("z", proto::F32, {8, 4});
  const std::string w = b.Parameter("w", {4, 4}, NormalSource(1));
  const std::string all = b.Op("Concat", {x, z, b.Input("c", proto::F32, {3, 4})}, {{"axis", 0}});
  const std::string centred = b.Op("Sub", {x, b.Op("ReduceMean", {all})});
  const std::string keys = b.Op("Transpose", {b.Op("MatMul", {z, w})});
  b.Output(MeanSquare(b, b.Op("MatMul", {b.Op("MatMul", {centred, w}), keys})), "loss");
  ExpectMatchesOracle(b.program(),
                      MakeJob("", {}, "optimizer { kind: SGD lr: 0.1 } microbatches { count: 2 }"));
}

}  // namespace
}  // namespace apcc
