// Sound plans pass, and each rule of a buffer or an instruction refuses what breaks it.
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "ir/plan/verifier_fixture.h"

namespace apcc::plan {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(VerifierTest, AcceptsSoundPlans) {
  EXPECT_EQ(Verdict(TrainingPlan("dp=1,tp=1", 4, 4)), "ok");
  EXPECT_EQ(Verdict(TrainingPlan("dp=5,tp=2", 12, 5)), "ok");
  EXPECT_EQ(Verdict(TrainingPlan("dp=2,tp=3", 0, 1)), "ok");
  EXPECT_EQ(Verdict(TwoStagePlan(3, 4)), "ok");
}

TEST(VerifierTest, AcceptsALongProgram) {
  PlanBuilder b("dp=2");
  Value last = b.Input("x", "[4]");
  for (int i = 0; i < 12500; ++i) {
    const Value next = b.Temporary(absl::StrCat("t", i), "[4]");
    b.BufferOf(next).set_offset(16 + i % 2 * 16);
    proto::Instruction& copy = b.Copy(last, next);
    b.On(1).WaitFor(copy);
    proto::Instruction& reduced = b.AllReduce(i, "dp", {next});
    b.On(0).WaitFor(reduced);
    last = next;
  }
  EXPECT_EQ(Verdict(b), "ok");
}

TEST_F(RuleTest, BufferOutsideTheArena) {
  b_.stage().set_arena_bytes(191);
  EXPECT_THAT(Verdict(b_), HasSubstr("rank 0: buffer 'u' ends at byte 192"));
}

TEST_F(RuleTest, MisalignedBuffer) {
  b_.BufferOf(t_).set_offset(66);
  EXPECT_THAT(Verdict(b_), HasSubstr("buffer 't' is not aligned for f32"));
}

TEST_F(RuleTest, TensorNeedsOneBufferOfItsSize) {
  b_.BufferOf(in_).set_bytes(60);
  EXPECT_THAT(Verdict(b_), HasSubstr("its shard of tensor 'in' is f32[16]"));
  b_.BufferOf(in_).clear_tensor();
  EXPECT_THAT(Verdict(b_), HasSubstr("tensor 'in' has 0 buffers"));
}

TEST_F(RuleTest, ViewOutsideItsBuffer) {
  b_.Copy(in_, t_.Window(1, {4, 4}, {4, 1}));
  EXPECT_EQ(Verdict(b_),
            "rank 0: fused 'op_t' (forward instruction 0): its view f32[4,4] of buffer 't' reaches "
            "17 elements in, but the buffer has 16");
}

TEST_F(RuleTest, ReductionOfNothingIsStillWritten) {
  proto::Instruction& sum = b_.Copy(in_.Window(0, {4, 0}, {4, 1}), t_.Window(13, {4, 0}, {1, 0}));
  EXPECT_EQ(Verdict(b_), "ok");
  b_.ExpressionOf(sum).mutable_stores(0)->set_accumulate(proto::SUM);
  EXPECT_THAT(Verdict(b_), HasSubstr("reaches 17 elements in"));
}

TEST_F(RuleTest, OnlyAnAccumulatedOutputMayRepeat) {
  proto::Instruction& sum = b_.Copy(in_, t_.Window(0, {4, 4}, {1, 0}));
  EXPECT_THAT(Verdict(b_), HasSubstr("writes an element twice"));
  b_.ExpressionOf(sum).mutable_stores(0)->set_accumulate(proto::SUM);
  EXPECT_EQ(Verdict(b_), "ok");
}

TEST_F(RuleTest, AStorePerRowNeedsAValuePerRow) {
  proto::Instruction& max = b_.Copy(in_, t_.Window(0, {4, 4}, {1, 0}));
  max.mutable_fused()->set_row_rank(1);
  b_.ExpressionOf(max).mutable_stores(0)->set_per_row(true);
  EXPECT_THAT(Verdict(b_), HasSubstr("changes along the row"));
  b_.ExpressionOf(max).mutable_nodes(1)->set_row_reduction(proto::MAX);
  EXPECT_EQ(Verdict(b_), "ok");
  max.mutable_fused()->set_row_rank(3);
  EXPECT_THAT(Verdict(b_), HasSubstr("rows have 3 of its 2 dimensions"));
}

TEST_F(RuleTest, ExpressionsAreTyped) {
  proto::Expression& expression = b_.ExpressionOf(b_.Apply(proto::LESS, {in_, in_}, t_));
  EXPECT_THAT(Verdict(b_), HasSubstr("node 2 cannot make f32 from (f32, f32)"));
  expression.mutable_nodes(2)->set_type(proto::BOOL);
  EXPECT_THAT(Verdict(b_), HasSubstr("stores bool in buffer 't'"));
  expression.mutable_nodes(1)->set_type(proto::I32);
  EXPECT_THAT(Verdict(b_), HasSubstr("reads i32, but buffer 'in' holds f32"));
  expression.mutable_nodes(0)->set_input(2);
  EXPECT_THAT(Verdict(b_), HasSubstr("input 2, which is not there"));
}

TEST_F(RuleTest, FusedViewsShareOneShape) {
  b_.Copy(in_.Window(0, {16}, {1}), t_);
  EXPECT_THAT(Verdict(b_), HasSubstr("buffer 'in' is f32[16], but should be f32[4,4]"));
}

TEST_F(RuleTest, InPlaceNeedsTheVerySameViewAndNoRowReduction) {
  b_.Copy(in_, t_);
  proto::Instruction& update = b_.Copy(t_, t_);
  EXPECT_EQ(Verdict(b_), "ok");
  *update.mutable_inputs(0) = t_.Window(0, {4, 4}, {1, 4}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("overlaps input 0"));
  *update.mutable_inputs(0) = t_.view;
  b_.ExpressionOf(update).mutable_nodes(1)->set_row_reduction(proto::SUM);
  EXPECT_THAT(Verdict(b_), HasSubstr("overlaps input 0"));
}

TEST_F(RuleTest, ColumnBlocksOfOneBufferDoNotOverlap) {
  b_.Copy(in_, t_);
  proto::Instruction& copy = b_.Copy(t_.Window(0, {4, 2}, {4, 1}), t_.Window(2, {4, 2}, {4, 1}));
  EXPECT_EQ(Verdict(b_), "ok");
  copy.mutable_outputs(0)->mutable_offset(0)->set_scale(1);
  EXPECT_THAT(Verdict(b_), HasSubstr("overlaps input 0"));
}

TEST_F(RuleTest, MatMulShapesAndLayouts) {
  proto::Instruction& matmul = b_.MatMul(in_, in_.Window(0, {4, 4}, {1, 4}), t_);
  EXPECT_EQ(Verdict(b_), "ok");
  *matmul.mutable_inputs(1) = in_.Window(0, {3, 4}, {4, 1}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("f32[3,4] of buffer 'in' should be f32[4,4]"));
  *matmul.mutable_inputs(1) = in_.Window(0, {4, 4}, {2, 1}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("neither row-major nor column-major"));
  matmul.mutable_inputs()->RemoveLast();
  EXPECT_THAT(Verdict(b_), HasSubstr("1 inputs and 1 outputs, but needs 2 and 1"));
}

TEST_F(RuleTest, MatMulAddsABiasOrAMatrix) {
  b_.Copy(in_, t_);
  proto::Instruction& matmul = b_.MatMul(in_, in_, t_);
  matmul.mutable_matmul()->set_relu(true);
  proto::View& addend = *matmul.add_inputs();
  const auto verdict_with = [&](const Value& value) {
    addend = value.view;
    return Verdict(b_);
  };
  EXPECT_EQ(verdict_with(in_), "ok");
  EXPECT_EQ(verdict_with(t_), "ok");
  EXPECT_EQ(verdict_with(in_.Window(4, {4, 4}, {0, 1})), "ok");
  EXPECT_EQ(verdict_with(in_.Window(0, {4, 4}, {4, 0})), "ok");
  EXPECT_THAT(verdict_with(in_.Window(0, {4, 4}, {1, 4})), HasSubstr("neither a bias nor"));
  EXPECT_THAT(verdict_with(in_.Window(0, {4}, {1})), HasSubstr("should be f32[4,4]"));
  EXPECT_THAT(verdict_with(in_.Window(13, {4, 4}, {0, 1})), HasSubstr("reaches 17 elements"));
  EXPECT_THAT(verdict_with(t_.Window(0, {4, 4}, {0, 1})), HasSubstr("overlaps input 2"));
  addend = in_.view;
  *matmul.add_inputs() = in_.view;
  EXPECT_THAT(Verdict(b_), HasSubstr("4 inputs and 1 outputs, but needs 3 and 1"));
}

TEST_F(RuleTest, MatMulBiasDoesNotMoveAlongTheBatch) {
  const Value matrices = in_.Window(0, {4, 2, 2}, {4, 2, 1});
  proto::Instruction& matmul = b_.MatMul(matrices, matrices, t_.Window(0, {4, 2, 2}, {4, 2, 1}));
  *matmul.add_inputs() = in_.Window(0, {4, 2, 2}, {0, 0, 1}).view;
  EXPECT_EQ(Verdict(b_), "ok");
  *matmul.mutable_inputs(2) = in_.Window(0, {4, 2, 2}, {1, 0, 0}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("neither a bias nor"));
}

TEST_F(RuleTest, LookupsMatchTheirRows) {
  const Value ids = b_.Input("ids", "[1,4]", proto::I32);
  const Value table = in_.Window(0, {1, 1, 4, 4}, {0, 0, 4, 1});
  const Value picks = t_.Window(0, {1, 1, 4, 4}, {0, 0, 4, 1});
  const Value sums = u_.Window(0, {1, 1, 4, 4}, {0, 0, 4, 1});
  proto::Instruction& gather = b_.Add({table, ids}, {picks});
  gather.mutable_gather()->set_rows(b_.Layout("[8{x}]", 0));
  b_.Add({picks, ids}, {sums}).mutable_scatter_add()->set_rows(gather.gather().rows());
  b_.Add({picks, ids, sums}, {sums}).mutable_scatter_add()->set_rows(gather.gather().rows());
  EXPECT_EQ(Verdict(b_), "ok");
  *gather.mutable_inputs(1) = in_.Window(0, {1, 4}, {4, 1}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("should hold integers"));
  gather.mutable_gather()->set_rows(b_.Layout("[9{x}]", 0));
  EXPECT_THAT(Verdict(b_), HasSubstr("should be f32[1,1,5,4]"));
}

TEST_F(RuleTest, ScanAndIotaAreDense) {
  proto::Instruction& iota = b_.Add({}, {u_});
  iota.mutable_iota()->set_sharding(b_.Layout("[32{x}]", 0));
  proto::Instruction& scan =
      b_.Add({u_.Window(0, {1, 4, 4}, {0, 4, 1})}, {t_.Window(0, {1, 4, 4}, {0, 4, 1})});
  scan.mutable_scan();
  EXPECT_EQ(Verdict(b_), "ok");
  *scan.mutable_outputs(0) = t_.Window(0, {1, 4, 4}, {0, 1, 4}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("should be dense"));
  iota.mutable_iota()->set_sharding(b_.Layout("[31{x}]", 0));
  *scan.mutable_outputs(0) = t_.Window(0, {1, 4, 4}, {0, 4, 1}).view;
  EXPECT_THAT(Verdict(b_), AllOf(HasSubstr("rank 1: iota"), HasSubstr("should have 15 elements")));
}

TEST(VerifierTest, ASliceMustLieInItsShardOnEveryRank) {
  PlanBuilder b("x=2,y=2");
  b.Reblock(proto::Reblock::SLICE, b.Input("in", "[4{x}]"), b.Output("out", "[4{y}]"));
  EXPECT_THAT(Verdict(b), HasSubstr("rank 1: slice 'op_out'"));
}

TEST(VerifierTest, CollectivesFitTheirGroups) {
  auto verdict = [](proto::CollectiveKind kind, const char* axes, const char* from,
                    const char* to) {
    PlanBuilder b("x=2,y=2");
    b.Collective(kind, 0, axes, {b.Input("in", from)}, {b.Output("out", to)});
    return Verdict(b);
  };
  EXPECT_EQ(verdict(proto::ALL_GATHER, "y", "[3,5{x+y}]", "[3,5{x}]"), "ok");
  EXPECT_EQ(verdict(proto::REDUCE_SCATTER, "x+y", "[3]", "[3{x+y}]"), "ok");
  EXPECT_THAT(verdict(proto::ALL_GATHER, "y", "[4{x+y}]", "[4]"), HasSubstr("only 2 elements"));
  EXPECT_THAT(verdict(proto::ALL_GATHER, "y", "[4{x}]", "[4]"), HasSubstr("belongs to two ranks"));
  EXPECT_THAT(verdict(proto::REDUCE_SCATTER, "y", "[4{x}]", "[4{y}]"), HasSubstr("not a part"));
  EXPECT_THAT(verdict(proto::ALL_REDUCE, "x", "[5{x}]", "[5{x}]"), HasSubstr("different shard"));
  EXPECT_THAT(verdict(proto::ALL_REDUCE, "x", "[4]", "[4{y}]"), HasSubstr("the same shard"));
  EXPECT_THAT(verdict(proto::BROADCAST, "x", "[4]", "[4]"), HasSubstr("the same view"));
}

TEST(VerifierTest, AReductionRemovesExactlyItsAxes) {
  auto verdict = [](proto::CollectiveKind kind, const char* axes, const char* from,
                    const char* to) {
    PlanBuilder b("x=4,y=2");
    const Value partial = b.Temporary("partial", from);
    b.Copy(b.Input("in", "[4]"), partial);
    b.Collective(kind, 0, axes, {partial}, {b.Temporary("out", to)});
    return Verdict(b);
  };
  EXPECT_EQ(verdict(proto::ALL_REDUCE, "y", "[4] sum{x+y}", "[4] sum{x}"), "ok");
  EXPECT_EQ(verdict(proto::REDUCE_SCATTER, "x(2@1)", "[4] sum{x}", "[4{x(2@1)}] sum{x(2@2)}"),
            "ok");
  EXPECT_THAT(verdict(proto::ALL_REDUCE, "y", "[4] sum{x+y}", "[4]"), HasSubstr("not the partial"));
  EXPECT_THAT(verdict(proto::ALL_REDUCE, "x+y", "[4] sum{x}", "[4]"), HasSubstr("not the partial"));
  EXPECT_THAT(verdict(proto::ALL_REDUCE, "x", "[4] max{x}", "[4]"), HasSubstr("its reduction"));
  EXPECT_THAT(verdict(proto::SEND_RECV, "x", "[4] sum{x}", "[4]"), HasSubstr("a partial tensor"));
}

TEST(VerifierTest, AnExchangeHasThePatternOfItsKind) {
  auto verdict = [](proto::CollectiveKind kind, const char* axes, const char* from, const char* to,
                    int shift = 0) {
    PlanBuilder b("x=3,y=3");
    b.Collective(kind, 0, axes, {b.Input("in", from)}, {b.Output("out", to)})
        .mutable_collective()
        ->mutable_moves(0)
        ->set_shift(shift);
    return Verdict(b);
  };
  EXPECT_EQ(verdict(proto::ALL_TO_ALL, "x", "[5{x},4]", "[5,4{x}]"), "ok");
  EXPECT_EQ(verdict(proto::SEND_RECV, "x+y", "[5{x},4]", "[5,4{x}]"), "ok");
  EXPECT_EQ(verdict(proto::PERMUTE, "x+y", "[5{x},4{y}]", "[5{y},4{x}]"), "ok");
  EXPECT_EQ(verdict(proto::PERMUTE, "x", "[6{x},4{y}]", "[6{x},4{y}]", -1), "ok");
  EXPECT_THAT(verdict(proto::PERMUTE, "x", "[5{x},4]", "[5,4{x}]"),
              HasSubstr("make it all_to_all"));
  EXPECT_THAT(verdict(proto::ALL_TO_ALL, "x+y", "[5{x},4]", "[5,4{x}]"), HasSubstr("data moves"));
  EXPECT_THAT(verdict(proto::PERMUTE, "x", "[5{x}]", "[5{x}]", 1), HasSubstr("different sizes"));
  EXPECT_THAT(verdict(proto::PERMUTE, "x", "[6{x}]", "[6{y}]", 1), HasSubstr("different layouts"));
}

// A pool over an image of 12 on three ranks, of which each sees `length`.
std::string PoolVerdict(int64_t size, int64_t stride, bool halo, int64_t length) {
  PlanBuilder b("x=3");
  const int64_t pad = (size - stride) / 2;
  proto::Instruction& pool = b.Add({b.Input("image", absl::StrCat("[1,1,", length, "]"))},
                                   {b.Output("out", absl::StrCat("[1,1,", 12 / stride, "{x}]"))});
  b.MakeWindow(pool, proto::MAX_POOL, {12, 12 / stride, size, stride, 1, pad}, "x", halo);
  return Verdict(b);
}

TEST(VerifierTest, WindowsStayWithinWhatTheRankHolds) {
  EXPECT_EQ(PoolVerdict(2, 2, /*halo=*/false, 4), "ok");
  EXPECT_THAT(PoolVerdict(3, 1, /*halo=*/false, 4), HasSubstr("without a halo"));
  EXPECT_EQ(PoolVerdict(3, 1, /*halo=*/true, 6), "ok");
  // Only the rank in the middle has two neighbours.
  EXPECT_THAT(PoolVerdict(3, 1, /*halo=*/true, 5),
              AllOf(HasSubstr("rank 1: max_pool"), HasSubstr("should be f32[1,1,6]")));
}

TEST(VerifierTest, AConvolutionsChannelsAgree) {
  auto verdict = [](proto::WindowKind kind, const char* first, const char* second,
                    const char* result) {
    PlanBuilder b("");
    b.MakeWindow(b.Add({b.Input("a", first), b.Input("b", second)}, {b.Output("out", result)}),
                 kind, {.image = 9, .windows = 7, .size = 3});
    return Verdict(b);
  };
  const char* image = "[2,1,4,9]";
  const char* filter = "[1,5,4,3]";
  const char* windows = "[2,1,5,7]";
  EXPECT_EQ(verdict(proto::CONVOLVE, image, filter, windows), "ok");
  EXPECT_EQ(verdict(proto::CONVOLVE_IMAGE_GRADIENT, windows, filter, image), "ok");
  EXPECT_EQ(verdict(proto::CONVOLVE_FILTER_GRADIENT, image, windows, filter), "ok");
  EXPECT_THAT(verdict(proto::CONVOLVE, "[2,1,3,9]", filter, windows), HasSubstr("f32[2,1,4,9]"));
  EXPECT_THAT(verdict(proto::CONVOLVE, image, filter, "[2,1,5,8]"), HasSubstr("f32[2,1,5,7]"));
}

TEST(VerifierTest, OnlyFloatsAreConvolved) {
  PlanBuilder b("");
  b.MakeWindow(b.Add({b.Input("a", "[1,1,1,9]", proto::I32), b.Input("b", "[1,1,1,3]", proto::I32)},
                     {b.Output("out", "[1,1,1,7]", proto::I32)}),
               proto::CONVOLVE, {.image = 9, .windows = 7, .size = 3});
  EXPECT_THAT(Verdict(b), HasSubstr("should hold floats"));
}

TEST_F(RuleTest, AttentionViewsAndGradients) {
  const Value heads = in_.Window(0, {2, 2, 4}, {8, 4, 1});
  const Value shared = in_.Window(0, {2, 3, 4}, {0, 4, 1});
  proto::Instruction& instruction =
      b_.Add({heads, shared, shared}, {t_.Window(0, {2, 2, 4}, {8, 4, 1})});
  proto::Attention& attention = *instruction.mutable_attention();
  EXPECT_EQ(Verdict(b_), "ok");
  attention.add_gradients(1);
  EXPECT_THAT(Verdict(b_), HasSubstr("needs 4 and 1"));
  *instruction.add_inputs() = heads.view;
  EXPECT_THAT(Verdict(b_), HasSubstr("should be f32[2,3,4]"));
  *instruction.mutable_outputs(0) = t_.Window(4, {2, 3, 4}, {0, 4, 1}).view;
  EXPECT_EQ(Verdict(b_), "ok");
  // Without a head, the sum over heads is still written.
  for (proto::View& view : *instruction.mutable_inputs()) view.mutable_shape(0)->set_scale(0);
  *instruction.mutable_outputs(0) = t_.Window(5, {0, 3, 4}, {0, 4, 1}).view;
  EXPECT_THAT(Verdict(b_), HasSubstr("reaches 17 elements in"));
  attention.set_gradients(0, 3);
  EXPECT_THAT(Verdict(b_), HasSubstr("the gradient of input 3"));
}

TEST_F(RuleTest, CausalAttentionHasAsManyQueriesAsKeys) {
  const Value places = b_.Temporary("places", "[4,1]", proto::I64);
  b_.Add({in_}, {places}).mutable_top_k();
  const Value keys = in_.Window(0, {3, 4}, {4, 1});
  proto::Instruction& instruction =
      b_.Add({in_.Window(0, {2, 4}, {4, 1}), keys, keys, places.Window(0, {2, 3}, {0, 1}),
              places.Window(0, {2, 3}, {1, 0})},
             {t_.Window(0, {2, 4}, {4, 1})});
  proto::Attention& attention = *instruction.mutable_attention();
  attention.add_comparisons(proto::LESS_EQUAL);
  attention.set_hidden(-1e4);
  EXPECT_EQ(Verdict(b_), "ok");
  attention.set_causal(true);
  EXPECT_THAT(Verdict(b_), HasSubstr("causal, but has 2 queries and 3 keys"));
}

TEST_F(RuleTest, RoutedMatMulsAndTopK) {
  const Value places = b_.Temporary("places", "[4,1]", proto::I64);
  const Value routes = places.Window(0, {4}, {1});
  proto::Instruction& top = b_.Add({in_}, {places});
  top.mutable_top_k();
  const Value table = u_.Window(0, {1, 4, 4}, {16, 4, 1});
  b_.Add({in_, in_, routes}, {table}).mutable_routed_outer()->set_rows(b_.Layout("[2{x}]", 0));
  proto::Lookup& routed = *b_.Add({in_, table, routes}, {t_}).mutable_routed_matmul();
  routed.set_rows(b_.Layout("[2{x}]", 0));
  EXPECT_EQ(Verdict(b_), "ok");
  routed.set_rows(b_.Layout("[2]", 0));
  EXPECT_THAT(Verdict(b_), HasSubstr("should be f32[2,4,4]"));
  top.mutable_inputs(0)->mutable_shape(1)->set_scale(0);
  EXPECT_THAT(Verdict(b_), HasSubstr("more than the 0 elements of a row"));
}

TEST_F(RuleTest, AChannelNamesOneInstruction) {
  b_.Copy(in_, t_);
  b_.AllReduce(7, "x", {t_});
  b_.AllReduce(7, "x", {t_});
  EXPECT_THAT(Verdict(b_), HasSubstr("has its channel 7"));
}

}  // namespace
}  // namespace apcc::plan
