#include "ir/plan/plan.h"

#include <functional>
#include <limits>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/plan_builder.h"
#include "ir/plan/plan_text.h"
#include "ir/plan/rank_classes.h"
#include "ir/plan/verifier.h"
#include "support/status_is.h"

namespace apcc::plan {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

proto::Instruction& First(proto::Plan& plan) {
  return *plan.mutable_stages(0)->mutable_sections(0)->mutable_instructions(0);
}

TEST(PlanTest, RefusesDamage) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  using P = proto::Plan;
  const std::vector<std::pair<std::string, std::function<void(P&)>>> cases = {
      {"format version 2", [](P& p) { p.set_format_version(2); }},
      {"not a plan", [](P& p) { p.Clear(); }},
      {"rank 0 is in no mesh", [](P& p) { p.mutable_meshes(0)->set_first_rank(1); }},
      {"rank 0 is in no stage", [](P& p) { p.clear_stages(); }},
      {"stage 1 has no ranks", [](P& p) { p.add_stages()->add_meshes(0); }},
      {"no tensor number 9", [](P& p) { p.set_loss(9); }},
      {"not an output of one element", [](P& p) { p.set_loss(0); }},
      {"no sharding number -1", [](P& p) { p.mutable_tensors(0)->set_sharding(-1); }},
      {"tensor 'x': it has no role", [](P& p) { p.mutable_tensors(0)->clear_role(); }},
      {"no mesh number 3", [](P& p) { p.mutable_extents(0)->set_mesh(3); }},
      {"not an earlier one",
       [](P& p) { p.mutable_expressions(0)->mutable_nodes(1)->set_arguments(0, 1); }},
      {"no stream number 3", [](P& p) { First(p).set_stream(3); }},
      {"no origin number 99", [](P& p) { First(p).set_origin(99); }},
      {"no event number -1", [](P& p) { First(p).set_signal(-1); }},
      {"a seed must be an i64",
       [](P& p) { p.mutable_tensors(0)->mutable_source()->set_seed(true); }},
      {"value 0: there is no origin number 99", [](P& p) { p.add_values()->set_origin(99); }},
      {"no value number 1", [](P& p) { p.add_values()->add_causes()->set_from(1); }},
      {"form a cycle", [](P& p) { p.add_values()->add_causes(); }},
      {"its dropout is 1", [](P& p) { First(p).mutable_attention()->set_dropout(1); }},
      {"a window of 3, and is not causal",
       [](P& p) { First(p).mutable_attention()->set_window(3); }},
      {"causal without a comparison", [](P& p) { First(p).mutable_attention()->set_causal(true); }},
      {"no known convolution", [](P& p) { First(p).mutable_window(); }},
      {"no known kind", [](P& p) { First(p).clear_matmul(); }},
      {"no buffer number 99", [](P& p) { First(p).mutable_inputs(0)->set_buffer(99); }},
      {"2 dimensions and 0 strides", [](P& p) { First(p).mutable_inputs(0)->clear_strides(); }},
      {"negative", [](P& p) { First(p).mutable_inputs(0)->mutable_strides(0)->set_scale(-1); }},
      {"too large", [](P& p) { First(p).mutable_inputs(0)->mutable_shape(0)->set_scale(kHuge); }},
      {"bytes at offset", [](P& p) { p.mutable_stages(0)->mutable_buffers(0)->set_bytes(kHuge); }},
      {"no section number 1", [](P& p) { p.mutable_stages(0)->add_schedule()->set_section(1); }},
  };
  for (const auto& [expected, damage] : cases) {
    proto::Plan message = TrainingPlan("dp=2,tp=2", 4, 4).message();
    damage(message);
    EXPECT_THAT(Plan::Create(message),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(expected)));
  }
}

TEST(PlanTest, RefusesALayoutOfAnotherStage) {
  PlanBuilder b = TwoStagePlan(2, 4);
  b.UseMesh(0);
  const Value foreign = b.Temporary("foreign", "[4{x}]");
  b.Copy(foreign, foreign);
  EXPECT_THAT(Plan::Create(b.message()),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("needs mesh 'A'")));
}

TEST(PlanTest, SpecializesUnevenAndEmptyShards) {
  // 12 rows over 5 ranks are 3, 3, 3, 3, 0, and 5 columns over 2 are 3, 2.
  const Plan plan = TrainingPlan("dp=5,tp=2", 12, 5).Build();
  EXPECT_EQ(plan.world_size(), 10);
  const RankProgram third = *plan.Specialize(3);
  const View& h = third.sections[0].instructions[0].outputs[0];
  EXPECT_THAT(h.shape, ElementsAre(3, 2));
  EXPECT_THAT(h.strides, ElementsAre(2, 1));
  EXPECT_EQ(third.events, 4);
  EXPECT_FALSE(std::get<Load>(third.startup[0].operation).on_this_rank);
  EXPECT_THAT(std::get<Collective>(third.startup[1].operation).group, ElementsAre(1, 3, 5, 7, 9));
  EXPECT_TRUE(std::get<Load>(plan.Specialize(1)->startup[0].operation).on_this_rank);
  EXPECT_THAT(plan.Specialize(8)->sections[0].instructions[0].outputs[0].shape, ElementsAre(0, 3));
  EXPECT_THAT(plan.Specialize(10),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("0 to 9")));
}

TEST(PlanTest, SpecializesBlocksAndMessages) {
  PlanBuilder b("x=2");
  const Value part = b.Input("part", "[2,5{x}]");
  const Value whole = b.Temporary("whole", "[2,5]");
  b.Collective(proto::ALL_GATHER, 0, "x", {part}, {whole});
  b.Reblock(proto::Reblock::SLICE, whole, b.Output("y", "[2,5{x}]"));
  const std::vector<Instruction> code = b.Build().Specialize(1)->sections[0].instructions;
  EXPECT_THAT(std::get<Collective>(code[0].operation).moves[0].receives,
              ElementsAre(Message{0, 0, 6}, Message{1, 6, 4}));
  EXPECT_THAT(std::get<Reblock>(code[1].operation).blocks, ElementsAre(Region{{{0, 2}}, {{3, 2}}}));

  const Instruction send = TwoStagePlan(2, 3).Build().Specialize(1)->sections[0].instructions[1];
  EXPECT_THAT(std::get<Collective>(send.operation).moves[0].sends, ElementsAre(Message{3, 0, 8}));
  EXPECT_THAT(std::get<Collective>(send.operation).moves[0].receives, IsEmpty());
}

TEST(PlanTest, EqualReblocksShareTheirBlocks) {
  PlanBuilder b("x=2");
  const Value whole = b.Input("whole", "[2,5]");
  const Value half = b.Output("columns", "[2,5{x}]");
  b.Reblock(proto::Reblock::SLICE, whole, half);
  b.Reblock(proto::Reblock::SLICE, whole, b.Output("rows", "[2{x},5]"));
  b.Reblock(proto::Reblock::SLICE, whole, half);
  const std::vector<Instruction> code = b.Build().Specialize(1)->sections[0].instructions;
  const auto& columns = std::get<Reblock>(code[0].operation).blocks;
  EXPECT_THAT(std::get<Reblock>(code[1].operation).blocks, ElementsAre(Region{{{1, 1}}, {{0, 5}}}));
  SharedList<Region> again = std::get<Reblock>(code[2].operation).blocks;
  EXPECT_EQ(again.data(), columns.data());

  again.push_back({});
  EXPECT_EQ(again.size(), 2);
  EXPECT_THAT(columns, ElementsAre(Region{{{0, 2}}, {{3, 2}}}));
}

TEST(PlanTest, AShiftReceivesFromALaterRank) {
  PlanBuilder b("x=2,y=3");
  b.Collective(proto::PERMUTE, 0, "y", {b.Input("in", "[6{y}]")}, {b.Output("out", "[6{y}]")})
      .mutable_collective()
      ->mutable_moves(0)
      ->set_shift(1);
  const RankProgram program = *b.Build().Specialize(5);
  const Collective::Move& move =
      std::get<Collective>(program.sections[0].instructions[0].operation).moves[0];
  EXPECT_THAT(move.receives, ElementsAre(Message{3, 0, 2}));
  EXPECT_THAT(move.sends, ElementsAre(Message{4, 0, 2}));
}

TEST(PlanTest, AWindowsAxisCountsFromTheRanksStretch) {
  auto axis_on = [](int64_t rank, proto::WindowKind kind) {
    PlanBuilder b("x=2");
    b.MakeWindow(b.Add({}, {}), kind, {8, 4, 3, 2, 1, 1}, "x", /*halo=*/true);
    const RankProgram program = *b.Build().Specialize(rank);
    return std::get<Window>(program.sections[0].instructions[0].operation).axes[0];
  };
  // Window w has the taps 2w - 1 to 2w + 1.
  EXPECT_EQ(axis_on(0, proto::SUM_POOL), (WindowAxis{4, 2, 3, 2, 1, 1}));
  EXPECT_EQ(axis_on(1, proto::SUM_POOL), (WindowAxis{5, 2, 3, 2, 1, 0}));
  EXPECT_EQ(axis_on(0, proto::SUM_POOL_GRADIENT), (WindowAxis{4, 3, 3, 2, 1, 1}));
  EXPECT_EQ(axis_on(1, proto::SUM_POOL_GRADIENT), (WindowAxis{4, 2, 3, 2, 1, 1}));
}

TEST(PlanTest, TwoValuesMayHandEachOtherDifferentAxes) {
  proto::Plan message = TrainingPlan("dp=2,tp=2", 4, 4).message();
  message.add_values()->add_causes()->set_from(1);
  proto::ValueLayout::Cause& back = *message.add_values()->add_causes();
  EXPECT_FALSE(Plan::Create(message).ok());
  back.set_axis(1);
  EXPECT_TRUE(Plan::Create(message).ok());
}

TEST(RankClassesTest, AnAllToAllOverThirtyThousandRanksHasOne) {
  PlanBuilder b("dp=3750,tp=8");
  b.Collective(proto::ALL_TO_ALL, 0, "dp", {b.Input("in", "[3750{dp},3750,8{tp}]")},
               {b.Output("out", "[3750,3750{dp},8{tp}]")});
  EXPECT_THAT(RankClasses::Of(b.Build(), 8).representatives, ElementsAre(0));
}

TEST(RankClassesTest, AnEvenMeshHasFewWhateverItsSize) {
  // Only the ranks that load differ from the rest.
  const Plan plan = TrainingPlan("dp=4096,tp=8", 8192, 64).Build();
  EXPECT_THAT(RankClasses::Of(plan, 8).representatives, ElementsAre(0, 8));
  EXPECT_TRUE(Verify(plan).ok());
}

TEST(RankClassesTest, ShapesAndLinksSplitThem) {
  EXPECT_THAT(RankClasses::Of(TrainingPlan("dp=5,tp=2", 12, 5).Build()).representatives,
              ElementsAre(0, 1, 2, 3, 8, 9));
  // With three devices to a node, only the pairs (2,3) and (8,9) cross nodes.
  const RankClasses classes = RankClasses::Of(TrainingPlan("dp=6,tp=2", 6, 2).Build(), 3);
  EXPECT_EQ(classes.class_of_rank[2], classes.class_of_rank[8]);
  EXPECT_EQ(classes.class_of_rank[4], classes.class_of_rank[6]);
  EXPECT_NE(classes.class_of_rank[2], classes.class_of_rank[4]);
  // Rank 3 differs from ranks 4 and 5 only in that its peer is the one that loads.
  EXPECT_THAT(RankClasses::Of(TwoStagePlan(3, 6).Build()).representatives, ElementsAre(0, 1, 3, 4));
}

TEST(PlanTextTest, ShowsARanksShapesAndPeers) {
  EXPECT_EQ(*PlanText(TwoStagePlan(2, 3).Build(), 1), R"(plan 'test' for 4 ranks
meshes:
  A: x=2, ranks [0,1]
  B: x=2, ranks [2,3]
tensors:
  input x: f32[3{x}, 8] on A, here f32[1,8]
  parameter w: f32[8, 8] on A, here f32[8,8], trained
  output y: f32[3{x}, 8] on A, here f32[1,8]
rank 1, in stage 0:
  arena 448 bytes, 4 buffers, 3 streams
  start-up:
    s0 load       w: f32[8,8]; left to another rank  # op_w
    s0 broadcast  w: f32[8,8] <- w: f32[8,8]; over x, group [0,1], channel 1000  # op_w
  forward:
    s0 matmul     h: f32[1,8] <- x: f32[1,8], w: f32[8,8]  # op_h
    s0 send       h: f32[1,8]; [3{x}, 8] on A -> [3{x}, 8] on B, 8 to rank 3, channel 0  # op_h
    s0 recv       y: f32[1,8]; [3{x}, 8] on B -> [3{x}, 8] on A, 8 from rank 3, channel 1  # op_y
  schedule: forward
)");
}

TEST(PlanTextTest, ShowsEachStageOnce) {
  EXPECT_THAT(*PlanText(TwoStagePlan(16, 32).Build()),
              AllOf(HasSubstr("stage 0, ranks [0,1,...,15], with the shapes of rank 0"),
                    HasSubstr("stage 1, ranks [16,17,...,31], with the shapes of rank 16"),
                    HasSubstr("s0 fused      arrived: f32[2,8] <- arrived: f32[2,8]; exp  #"),
                    Not(HasSubstr("to rank"))));
  EXPECT_THAT(*PlanText(TrainingPlan("dp=2,tp=2", 4, 4).Build()),
              AllOf(HasSubstr("s1 wait       e0\n"), HasSubstr("sum over tp, channel 0; signal")));
}

TEST(PlanTextTest, EscapesControlCharacters) {
  PlanBuilder b("");
  const Value x = b.Input("a\nb\x1b[2J\u009b\u00e9", "[2]");
  b.Copy(x, b.Output("y", "[2]"));
  EXPECT_THAT(*PlanText(b.Build()),
              AllOf(HasSubstr("a\\x0ab\\x1b[2J\\xc2\\x9b\u00e9"), Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace apcc::plan
