#include "ir/layout/sharding.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/factor_rule.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Mesh MeshOf(std::string_view axes) { return *Mesh::Create("m", *ParseMeshAxes(axes)); }
Sharding On(std::string_view axes, std::string_view text) {
  return *ParseSharding(MeshOf(axes), text);
}

TEST(MeshTest, GroupsFollowTheAxes) {
  const Mesh mesh = *Mesh::Create("m", {{"a", 2}, {"b", 4}}, {7, 6, 5, 4, 0, 2, 1, 3});
  EXPECT_THAT(mesh.Group(5, {mesh.WholeAxis(0)}), ElementsAre(5, 1));
  EXPECT_THAT(mesh.Group(2, {AxisRef{1, 2, 2}}), ElementsAre(2, 3));
  EXPECT_THAT(mesh.OtherAxes({AxisRef{1, 2, 2}}), ElementsAre(AxisRef{0, 2, 1}, AxisRef{1, 2, 1}));
  EXPECT_EQ(*MeshFromProto(ToProto(mesh)), mesh);
}

TEST(MeshTest, RegularMeshesAreWrittenAsStrides) {
  const Mesh mesh = *Mesh::CreateStrided("m", {{"a", 3000}, {"b", 2}}, 1, {4, 2});
  EXPECT_EQ(mesh.ranks()[3], 7);
  EXPECT_EQ(ToProto(mesh).ranks_size(), 0);
  EXPECT_EQ(*MeshFromProto(ToProto(mesh)), mesh);
}

TEST(MeshTest, RefusesImpossibleMeshes) {
  EXPECT_THAT(Mesh::Create("m", {{"a", 2}}, {1, 1}).status().message(), HasSubstr("twice"));
  EXPECT_THAT(Mesh::Create("m", {{"a", 2}}, {1}).status().message(), HasSubstr("2 places"));
  EXPECT_THAT(Mesh::Create("m", {{"a", 0}}).status().message(), HasSubstr("at least 1"));
  EXPECT_THAT(Mesh::Create("m", {{"a", 2}, {"a", 2}}).status().message(), HasSubstr("two axes"));
  EXPECT_THAT(Mesh::Create("m", {{"a", 1 << 30}, {"b", 1 << 30}}).status().message(),
              HasSubstr("limit"));
}

TEST(ShardingTest, FlattenedRowsSplitByWholeRows) {
  const Sharding rows = On("dp=5", "[12{dp}*14]");
  std::vector<int64_t> sizes(5);
  for (int64_t r = 0; r < 5; ++r) sizes[r] = rows.LocalShape({r})[0];
  EXPECT_THAT(sizes, ElementsAre(42, 42, 42, 42, 0));
}

TEST(ShardingTest, AnInnerFactorTakesAPartOfEachOuterItem) {
  EXPECT_THAT(HeldBy(On("tp=2", "[3*2{tp}*2]"), 1), ElementsAre(2, 3, 6, 7, 10, 11));
}

TEST(ShardingTest, ChunksNestAxisByAxis) {
  // 5 is 3 + 2, which are (2 + 1) + (1 + 1).
  EXPECT_THAT(HeldBy(On("a=2,b=2", "[5{a+b}]"), 2), ElementsAre(3));
  EXPECT_THAT(HeldBy(On("a=4", "[5{a}]"), 2), ElementsAre(4));
}

TEST(ShardingTest, EqualLayoutsHaveOneSpelling) {
  EXPECT_EQ(FormatSharding(On("a=2,b=4", "[6{a}*8]")), "[48{a}]");
  EXPECT_EQ(FormatSharding(On("a=2,b=4", "[2{b(2@2)}*6{b(2@1)}] max{a}")), "[12{b}] max{a}");
  EXPECT_EQ(FormatSharding(On("a=2,b=1", "[3{a}*8{b}]")), "[3{a}*8]");
}

TEST(ShardingTest, AnAxisSplitsIntoPartsAtAReshape) {
  const Sharding flat = On("tp=4", "[32{tp}]");
  const FactorRule rule = FactorRule::Reshape({32}, {2, 2, 8});
  Assignment assignment(rule);
  assignment.Adopt(rule.operands[0], flat.dims);
  EXPECT_EQ(FormatSharding(assignment.Result(flat.mesh)), "[2{tp(2@2)}, 2{tp(2@1)}, 8]");
}

TEST(ShardingTest, ABatchOfOneStaysSplitWhenFlattened) {
  auto reshaped = [](const Sharding& from, const Shape& to) {
    const FactorRule rule = FactorRule::Reshape(from.shape(), to);
    Assignment assignment(rule);
    assignment.Adopt(rule.operands[0], from.dims);
    return assignment.Result(from.mesh);
  };
  const Sharding rows = On("dp=2", "[1{dp}, 14, 8]");
  EXPECT_EQ(FormatSharding(reshaped(rows, {14, 8})), "[1{dp}*14, 8]");
  EXPECT_EQ(reshaped(reshaped(rows, {14, 8}), {1, 14, 8}), rows);
}

TEST(ShardingTest, SpecsAreChecked) {
  auto error = [](std::string_view spec) {
    return std::string(ParseSpec(MeshOf("dp=2,tp=2"), spec, {4, 6}).status().message());
  };
  EXPECT_EQ(error("dp+tp, ?"), "");
  EXPECT_EQ(error("_,3*2{tp}"), "");
  EXPECT_THAT(error("dp"), HasSubstr("one entry for each dimension of [4,6]"));
  EXPECT_THAT(error("dp,dp"), HasSubstr("dp is used twice"));
  EXPECT_THAT(error("dp,pt"), HasSubstr("no axis 'pt'; its axes are dp=2,tp=2"));
  EXPECT_THAT(error("_,3*3{tp}"), HasSubstr("make 9, but the dimension is 6"));
  EXPECT_THAT(error("dp,"), HasSubstr("empty"));
}

TEST(ShardingTest, ShardsCoverEveryElementEquallyOften) {
  std::mt19937 random(1);
  const Mesh mesh = MeshOf("a=3,b=4");
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shape = {1 + Below(random, 12), 1 + Below(random, 12)};
    const Sharding sharding = RandomSharding(random, mesh, shape);
    std::vector<int64_t> holders(ElementCount(shape));
    for (int64_t rank : mesh.ranks()) {
      for (int64_t element : HeldBy(sharding, rank)) ++holders[element];
      EXPECT_LE(HeldBy(sharding, rank).size(), sharding.LargestShardElements());
    }
    EXPECT_THAT(holders, ::testing::Each(GroupSize(sharding.ReplicatedAxes())));
    EXPECT_EQ(*ParseSharding(mesh, FormatSharding(sharding)), sharding);
    EXPECT_EQ(*ShardingFromProto(ToProto(sharding, 0), {mesh}), sharding);
  }
}

TEST(FactorRuleTest, AReshapeMovesNoElementBetweenRanks) {
  std::mt19937 random(2);
  const Mesh mesh = MeshOf("a=3,b=4");
  const std::vector<Shape> shapes = {{72},    {1, 72}, {9, 8, 1},  {4, 1, 1, 18}, {6, 12},
                                     {12, 6}, {4, 18}, {2, 1, 36}, {3, 8, 3},     {9, 8}};
  for (int trial = 0; trial < 1000; ++trial) {
    const Shape& from = shapes[Below(random, std::ssize(shapes))];
    const FactorRule rule = FactorRule::Reshape(from, shapes[Below(random, std::ssize(shapes))]);
    Assignment assignment(rule);
    assignment.Adopt(rule.operands[0], RandomSharding(random, mesh, from).dims);
    for (int64_t rank : mesh.ranks()) {
      ASSERT_EQ(HeldBy(assignment.Operand(mesh, 0), rank), HeldBy(assignment.Result(mesh), rank));
    }
  }
}

}  // namespace
}  // namespace apcc
