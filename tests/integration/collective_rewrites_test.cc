// Collectives that are merged, narrowed or cut into pieces give what the oracle gives.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"
#include "tests/integration/slow_cluster.h"

namespace apcc {
namespace {

std::vector<plan::Instruction> Calls(const plan::Plan& plan, proto::CollectiveKind kind) {
  return Collectives(StepOf(MustSpecialize(plan, 0)), kind);
}

proto::Job SplitSequence(std::string_view mesh, std::string_view rest) {
  return MakeJob(mesh, {"x=dp,_,_", "*.in_*.weight=_,tp", "*.out.weight=tp,_"},
                 absl::StrCat("sequence_parallel: 'tp' ", rest));
}

TEST(OverlapMatmulsTest, PiecesMatchTheOracleBesideOtherSavings) {
  const proto::Program program = Transformer({.batch = 4, .sequence = 16});
  for (const auto& [mesh, savings] :
       {std::pair{"dp=1,tp=2", ""},
        {"dp=4,tp=2", "zero { stage: 3 }"},
        {"dp=3,tp=2", "recompute: RECOMPUTE_FULL"},
        {"dp=1,tp=4", "microbatches { count: 2 }"},
        {"pp=2,dp=1,tp=2", "pipeline { axis: 'pp' } microbatches { count: 4 }"}}) {
    SCOPED_TRACE(absl::StrCat(mesh, " ", savings));
    const std::string training = absl::StrCat("optimizer { kind: SGD lr: 0.01 } ", savings);
    proto::Job job = SplitSequence(mesh, training);
    *job.mutable_custom_cluster() = SlowCluster();
    const plan::Plan cut = MustCompile(program, job);
    const plan::Plan whole =
        MustCompile(program, SplitSequence(mesh, training + " cluster: 'h100'"));
    for (const proto::CollectiveKind kind : {proto::ALL_GATHER, proto::REDUCE_SCATTER}) {
      EXPECT_GT(Calls(cut, kind).size(), Calls(whole, kind).size());
    }
    ExpectMatchesOracle(program, job);
  }
}

TEST(OverlapMatmulsTest, TheEstimatorSeesTheGain) {
  const proto::Program program =
      Transformer({.batch = 1, .sequence = 16384, .width = 8192, .heads = 64});
  auto seconds = [&](std::string_view overlap) {
    const proto::Job job =
        SplitSequence("dp=1,tp=8", absl::StrCat("cluster: 'h100' precision: BF16 ", overlap));
    return MustEstimate(MustCompile(program, job)).step_seconds;
  };
  // In inference, nothing else could hide a collective.
  EXPECT_LT(seconds(""), 0.98 * seconds("no_overlap: true"));
}

TEST(CoalesceTest, IndependentStatisticsShareOneAllReduce) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {7, 3});
  auto column_sums = [&](const std::string& y) { return b.Op("ReduceSum", {y, b.Ints({0})}); };
  const std::string first = b.Op("Tanh", {column_sums(x)});
  const std::string second = b.Op("Sqrt", {column_sums(b.Op("Mul", {x, x}))});
  b.Output(b.Op("Div", {b.Op("Sub", {x, first}), second}), "y");
  const proto::Job job = MakeJob("dp=3", {"x=dp,_"});
  ExpectMatchesOracle(b.program(), job);
  const auto calls = Calls(MustCompile(b.program(), job), proto::ALL_REDUCE);
  ASSERT_EQ(calls.size(), 1);
  EXPECT_EQ(calls[0].inputs.size(), 2);
}

TEST(MoveCastsTest, TheNarrowerTypeTravels) {
  for (const auto& [from, to] : {std::pair{proto::F64, proto::F32}, {proto::F32, proto::F64}}) {
    ProgramBuilder b;
    // ONNX's numbers of the two types.
    const int onnx_type = to == proto::F32 ? 1 : 11;
    const std::string x = b.NamedOp("before", "Neg", {b.Input("x", from, {7, 3})});
    const std::string cast = b.NamedOp("after", "Cast", {x}, {{"to", onnx_type}});
    b.Output(b.Op("Exp", {cast}), "y");
    // Each annotation asks for the gather on the wide side.
    const proto::Job job =
        MakeJob("dp=3", {"x=dp,_", from == proto::F64 ? "before=_,_" : "after=_,_"});
    ExpectMatchesOracle(b.program(), job);
    const auto calls = Calls(MustCompile(b.program(), job), proto::ALL_GATHER);
    ASSERT_EQ(calls.size(), 1);
    EXPECT_EQ(calls[0].inputs[0].type, proto::F32);
  }
}

}  // namespace
}  // namespace apcc
