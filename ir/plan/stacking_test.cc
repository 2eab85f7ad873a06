#include "ir/plan/stacking.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc::plan {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

proto::Tensor Stacked(int dimension, int64_t rows) {
  proto::Tensor tensor;
  tensor.set_role(proto::Tensor::INPUT);
  tensor.mutable_microbatches()->set_dimension(dimension);
  tensor.mutable_microbatches()->set_size(rows);
  return tensor;
}

// An element that is only repeated counts from 100.
std::vector<int64_t> Elements(const Stacking& stacking, const Region& region) {
  std::vector<int64_t> elements;
  stacking.ForEachJoinedStretch(region, [&](int64_t first, int64_t count, bool repeats) {
    for (int64_t i = 0; i < count; ++i) elements.push_back(first + i + (repeats ? 100 : 0));
  });
  return elements;
}

TEST(StackingTest, ShortMicrobatchesRepeatTheirLastRow) {
  // Rows 0 to 2, 3 and 4, and 5 and 6.
  const Stacking stacking(Stacked(0, 7), {3, 3, 2});
  EXPECT_THAT(stacking.joined_shape(), ElementsAre(7, 2));
  EXPECT_THAT(Elements(stacking, {{{0, 3}}, {{0, 3}}, {{0, 2}}}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 108, 109, 10, 11, 12, 13, 112, 113));
  const Region last_rows = {{{0, 3}}, {{2, 1}}, {{1, 1}}};
  EXPECT_THAT(Elements(stacking, last_rows), ElementsAre(5, 109, 113));
  EXPECT_THAT(stacking.JoinedRows(last_rows),
              ElementsAre(apcc::Run{2, 1}, apcc::Run{4, 1}, apcc::Run{6, 1}));
}

TEST(StackingTest, JoinsAlongAnInnerDimension) {
  const Stacking stacking(Stacked(1, 3), {2, 2, 2});
  EXPECT_THAT(stacking.joined_shape(), ElementsAre(2, 3));
  EXPECT_THAT(Elements(stacking, {{{0, 2}}, {{0, 2}}, {{0, 2}}}),
              ElementsAre(0, 1, 3, 4, 2, 102, 5, 105));
  EXPECT_THAT(stacking.JoinedRows({{{0, 2}}, {{1, 1}}, {{0, 2}}}), ElementsAre(apcc::Run{1, 1}));
}

TEST(StackingTest, RefusesShapesThatDoNotJoin) {
  EXPECT_TRUE(Stacking::Check(Stacked(0, 7), {3, 3}).ok());
  EXPECT_THAT(Stacking::Check(Stacked(0, 6), {3, 3}).message(), HasSubstr("do not make 6"));
  EXPECT_THAT(Stacking::Check(Stacked(1, 7), {3, 3}).message(), HasSubstr("no dimension number 1"));
}

}  // namespace
}  // namespace apcc::plan
