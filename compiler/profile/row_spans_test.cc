#include "compiler/profile/row_spans.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc::profile {
namespace {

using ::testing::ElementsAre;

TEST(CutIntoRows, GivesARowWithoutInstructionsAnEmptySpan) {
  EXPECT_THAT(CutIntoRows({0, kNoRow, 2, 2, kNoRow}, 4), ElementsAre(0, 1, 1, 5, 5));
}

TEST(CutIntoRows, IsNotMisledByAnInstructionThatIsFarOutOfPlace) {
  EXPECT_THAT(CutIntoRows({3, 0, 0, 1, 1, 0, 2, 3}, 4), ElementsAre(0, 3, 5, 7, 8));
}

TEST(CutIntoRows, GivesTheFirstRowWhatNoRowOwns) {
  EXPECT_THAT(CutIntoRows({kNoRow, kNoRow}, 2), ElementsAre(0, 2, 2));
  EXPECT_THAT(CutIntoRows({}, 2), ElementsAre(0, 0, 0));
}

}  // namespace
}  // namespace apcc::profile
