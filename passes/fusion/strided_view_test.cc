#include "passes/fusion/strided_view.h"

#include "gtest/gtest.h"
#include "ir/layout/layout_text.h"
#include "passes/fusion/matmul_views.h"

namespace apcc {
namespace {

LocalSize SizeOf(std::string_view sharding) {
  return LocalSize::Of(ParseSharding(*Mesh::Create("m", {{"a", 2}, {"b", 5}}), sharding)->dims);
}

Loops Sizes(std::initializer_list<int64_t> numbers) {
  Loops sizes;
  for (int64_t number : numbers) sizes.push_back({number});
  return sizes;
}

TEST(LocalSizeTest, OnlyUnevenFactorsAreSymbols) {
  EXPECT_EQ(SizeOf("[12{a}, 14]"), LocalSize{84});
  EXPECT_EQ(SizeOf("[12{b}*14]").DividedBy(SizeOf("[12{b}]")), LocalSize{14});
  EXPECT_EQ(SizeOf("[14{a+b}]"), SizeOf("[2{a}, 7{b}]"));
  EXPECT_EQ(SizeOf("[12{b}]").DividedBy({3}), std::nullopt);
}

TEST(CommonLoopsTest, BoundariesMustNest) {
  EXPECT_EQ(CommonLoops(Sizes({2, 12}), Sizes({6, 4})), Sizes({2, 3, 4}));
  EXPECT_EQ(CommonLoops(Sizes({2, 3}), Sizes({3, 2})), std::nullopt);
  EXPECT_EQ(CommonLoops(Sizes({6}), Sizes({2})), std::nullopt);
}

TEST(MatmulViewsTest, HeadsAreReadInPlaceFromAFusedProjection) {
  // [batch 2, sequence 5, heads 3, width 4], within rows of 36.
  const EinsumTerm query{"bshd", Sizes({2, 5, 3, 4}), {{}, {{{10}, {36}}, {{12}, {1}}}}};
  EinsumTerm key = query;
  key.labels = "bthd";
  const auto views =
      FindMatmulViews({query, key, {"bhst", Sizes({2, 3, 5, 5}), StridedView::Dense({150})}});
  ASSERT_TRUE(views.has_value());
  EXPECT_EQ((*views)[0].strides, Sizes({180, 4, 36, 1}));
  EXPECT_EQ((*views)[1].shape, Sizes({2, 3, 4, 5}));
  EXPECT_EQ((*views)[1].strides, Sizes({180, 4, 1, 36}));
}

TEST(MatmulViewsTest, SummedDimensionsMustCollapse) {
  auto dense = [](std::string_view labels, std::initializer_list<int64_t> shape) {
    return EinsumTerm{labels, Sizes(shape), StridedView::Dense({ElementCount(shape)})};
  };
  EXPECT_TRUE(
      FindMatmulViews({dense("mab", {2, 3, 4}), dense("abn", {3, 4, 5}), dense("mn", {2, 5})}));
  EXPECT_FALSE(
      FindMatmulViews({dense("amb", {3, 2, 4}), dense("abn", {3, 4, 5}), dense("mn", {2, 5})}));
}

}  // namespace
}  // namespace apcc
