#include "compiler/search/patterns.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc::search {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST(PatternsTest, AGlobIsAsWideAsItCanBeWithoutCatchingOthers) {
  const std::vector<std::string> names = {"x",
                                          "h.0.fc1.weight",
                                          "h.0.fc2.weight",
                                          "h.0.attn.out.weight",
                                          "h.0.mlp.out.weight",
                                          "h.10.fc1.weight",
                                          "h.10.fc2.weight",
                                          "h.10.attn.out.weight",
                                          "h.10.mlp.out.weight"};
  EXPECT_THAT(PatternFinder(names).Cover({{"x", "dp"},
                                          {"h.0.fc1.weight", "a"},
                                          {"h.10.fc1.weight", "a"},
                                          {"h.0.fc2.weight", "b"},
                                          {"h.10.fc2.weight", "c"},
                                          {"h.0.mlp.out.weight", "d"},
                                          {"h.10.mlp.out.weight", "d"}}),
              ElementsAre(Pair("x", "dp"), Pair("*.fc1.weight", "a"), Pair("h.0.fc2.weight", "b"),
                          Pair("*.mlp.out.weight", "d"), Pair("h.10.fc2.weight", "c")));
}

TEST(PatternsTest, ANameWithAStarNeverAnnotatesAnother) {
  const std::vector<std::string> names = {"w*", "w2", "v*"};
  EXPECT_THAT(PatternFinder(names).Cover({{"w*", "a"}, {"v*", "b"}}), ElementsAre(Pair("v*", "b")));
}

}  // namespace
}  // namespace apcc::search
