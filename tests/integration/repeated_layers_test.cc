// The compiler works out a repeated op once. Layers that differ in one detail must not be taken for
// repeats.
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

constexpr int64_t kSize = 6;
constexpr int kLayers = 4;

// Gives a layer's result from two square matrices. Odd layers differ from even ones.
using Layer = std::function<std::string(ProgramBuilder&, const std::string& x, const std::string& w,
                                        bool is_odd)>;

void ExpectLayersKeepTheirDifference(const Layer& layer,
                                     const std::vector<std::string>& shards = {}) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {kSize, kSize});
  for (int i = 0; i < kLayers; ++i) {
    x = Linear(b, absl::StrCat("l", i), x, kSize, kSize);
    x = layer(b, x, b.Input(absl::StrCat("w", i), proto::F32, {kSize, kSize}), i % 2 == 1);
  }
  b.Output(MeanSquare(b, x), "loss");
  const char* const kTrains = "optimizer { kind: SGD lr: 0.001 } output_gradients: true";
  ExpectMatchesOracle(b.program(), MakeJob("a=2", shards, kTrains));
  ExpectMatchesOracle(b.program(), MakeJob("a=4", {"x=a,_"}, kTrains));
}

std::string Integer(ProgramBuilder& b, int64_t value) {
  return b.Constant(IntLiteral({1}, {value}));
}

TEST(RepeatedLayersTest, AConstant) {
  ExpectLayersKeepTheirDifference([](auto& b, const auto& x, const auto& w, bool is_odd) {
    return b.Op("Add", {b.Op("Mul", {x, b.Constant(FloatLiteral({}, {is_odd ? 0.5 : 2}))}), w});
  });
}

TEST(RepeatedLayersTest, WhichValueAnOpOfAFusionReads) {
  ExpectLayersKeepTheirDifference([](auto& b, const auto& x, const auto& w, bool is_odd) {
    return b.Op("Sub", {b.Op("Mul", {x, w}), is_odd ? x : w});
  });
}

TEST(RepeatedLayersTest, TheViewOfAnOperand) {
  ExpectLayersKeepTheirDifference([](auto& b, const auto& x, const auto& w, bool is_odd) {
    return b.Op("Mul", {x, is_odd ? b.Op("Transpose", {w}) : w});
  });
}

TEST(RepeatedLayersTest, WhereASliceStarts) {
  ExpectLayersKeepTheirDifference([](ProgramBuilder& b, const auto& x, const auto& w, bool is_odd) {
    const int64_t start = is_odd ? 1 : 4;
    return b.Op("Mul", {x, b.Op("Slice", {w, Integer(b, start), Integer(b, start + 1)})});
  });
}

TEST(RepeatedLayersTest, AValueThatIsComputedFromConstants) {
  ExpectLayersKeepTheirDifference([](ProgramBuilder& b, const auto& x, const auto&, bool is_odd) {
    const std::string row =
        b.Constant(FloatLiteral({kSize}, {0, 1, 0.5, is_odd ? -1 : 0.25, 1, 0}));
    // Too large to become a constant.
    const std::string rows = b.Op("Expand", {row, b.Constant(IntLiteral({2}, {400, kSize}))});
    const std::string sums = b.Op("ReduceMean", {rows, Integer(b, 0)});
    return b.Op("Mul", {x, sums});
  });
}

TEST(RepeatedLayersTest, TheLayoutOfAWeight) {
  ExpectLayersKeepTheirDifference(
      [](auto& b, const auto& x, const auto& w, bool) { return b.Op("Add", {x, w}); },
      {"l1.weight=a,_", "l2.weight=_,a"});
}

}  // namespace
}  // namespace apcc
