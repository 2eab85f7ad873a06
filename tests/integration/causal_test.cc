// The plan promises that an attention is causal exactly where it is. The CPU's kernel does not read
// the promise, so the oracle alone would not notice a false one.
#include <limits>
#include <variant>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;

// A key is visible if the query's position minus its own is in this range.
struct Band {
  int64_t nearest = 0;
  int64_t farthest = 1 << 20;
  // Between the positions of neighbours.
  int64_t step = 1;
  bool is_added = false;
};

std::string Attend(ProgramBuilder& b, const std::string& x, int64_t length, const Band& band) {
  const auto number = [&](int64_t value) { return b.Constant(IntLiteral({}, {value})); };
  const std::string keys =
      b.Op("Range", {number(5), number(5 + length * band.step), number(band.step)});
  const std::string queries = b.Op("Unsqueeze", {keys, b.Constant(IntLiteral({1}, {1}))});
  const std::string distance = b.Op("Sub", {queries, keys});
  const std::string visible = b.Op("And", {b.Op("GreaterOrEqual", {distance, number(band.nearest)}),
                                           b.Op("Less", {distance, number(band.farthest + 1)})});
  const std::string hidden = b.Scalar(std::numeric_limits<float>::lowest());
  std::string scores = b.Op("MatMul", {x, b.Op("Transpose", {x}, {{"perm", {0, 2, 1}}})});
  scores = band.is_added ? b.Op("Add", {scores, b.Op("Where", {visible, b.Scalar(0), hidden})})
                         : b.Op("Where", {visible, scores, hidden});
  return b.Op("MatMul", {b.Op("Softmax", {scores}, {{"axis", -1}}), x});
}

proto::Program Model(int64_t length, const Band& band) {
  ProgramBuilder b;
  b.Output(Attend(b, b.Input("x", proto::F32, {2, length, 4}), length, band), "y");
  return b.program();
}

std::vector<std::string> Promises(const plan::Plan& plan, int64_t rank = 0) {
  std::vector<std::string> promises;
  for (const plan::Instruction& instruction : StepOf(MustSpecialize(plan, rank))) {
    if (const auto* attention = std::get_if<plan::Attention>(&instruction.operation)) {
      promises.push_back(attention->causal ? absl::StrCat("window ", attention->window) : "none");
    }
  }
  return promises;
}

TEST(CausalTest, OnlyBandsThatEndAtTheDiagonalArePromised) {
  const proto::Job job = MakeJob("", {});
  // Folded into a matrix, into vectors, and not at all.
  for (const int64_t length : {6, 40, 1100}) {
    const std::vector<std::pair<Band, std::string>> cases = {
        {{}, "window 0"},
        {{.is_added = true}, "window 0"},
        {{.farthest = 0}, "window 1"},
        {{.farthest = 2, .is_added = true}, "window 3"},
        {{.farthest = length - 2}, absl::StrCat("window ", length - 1)},
        {{.farthest = length - 1}, "window 0"},
        {{.nearest = 1}, "none"},
        {{.nearest = -1, .farthest = 2}, "none"},
        {{.nearest = -length, .farthest = 0}, "none"},
        {{.step = -1}, "none"}};
    for (const auto& [band, promise] : cases) {
      SCOPED_TRACE(absl::StrCat(band.nearest, " to ", band.farthest, " of ", length));
      const proto::Program program = Model(length, band);
      EXPECT_THAT(Promises(MustCompile(program, job)), ElementsAre(promise));
      if (length < 100) ExpectMatchesOracle(program, job);
    }
  }
}

TEST(CausalTest, EachLayerHasItsOwnPromise) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {2, 40, 4});
  for (const Band& band : {Band{.farthest = 2}, Band{.farthest = 4},
                           Band{.nearest = -1, .farthest = 4}, Band{.farthest = 2}}) {
    x = Attend(b, x, 40, band);
  }
  b.Output(x, "y");
  EXPECT_THAT(Promises(MustCompile(b.program(), MakeJob("", {}))),
              ElementsAre("window 3", "window 5", "none", "window 3"));
}

TEST(CausalTest, SplitQueriesAreNotPromised) {
  const proto::Program program = Model(6, {});
  EXPECT_THAT(Promises(MustCompile(program, MakeJob("a=2", {"x=a,_,_"}))), ElementsAre("window 0"));
  EXPECT_THAT(Promises(MustCompile(program, MakeJob("a=3", {"x=_,a,_"}))), ElementsAre("none"));
}

TEST(CausalTest, EveryMeshHasThePromise) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {2, 40, 4});
  for (const char* name : {"first", "second"}) {
    x = Attend(b, b.Op("MatMul", {x, b.Parameter(name, {4, 4}, NormalSource(1))}), 40,
               {.farthest = 2});
  }
  b.Output(x, "y");
  const plan::Plan plan = MustCompile(b.program(), MakeJob("", {}, R"pb(
                                        meshes {
                                          name: "A"
                                          axes { name: "a" size: 1 }
                                          ranks: 0
                                        }
                                        meshes {
                                          name: "B"
                                          axes { name: "a" size: 1 }
                                          ranks: 1
                                        }
                                        shard { pattern: "first" spec: "_,_" mesh: "A" }
                                        shard { pattern: "second" spec: "_,_" mesh: "B" }
                                      )pb"));
  for (const int rank : {0, 1}) EXPECT_THAT(Promises(plan, rank), ElementsAre("window 3")) << rank;
}

}  // namespace
}  // namespace apcc
