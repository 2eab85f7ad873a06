#include "support/names/names.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> ModelNames(int layers) {
  std::vector<std::string> names = {"x", "labels", "wte.weight"};
  for (int layer = 0; layer < layers; ++layer) {
    for (const char* name : {"attn.c_attn.weight", "attn.c_proj.weight", "mlp.c_fc.weight",
                             "mlp.c_fc.bias", "ln_1.weight"}) {
      names.push_back("h." + std::to_string(layer) + "." + name);
    }
  }
  return names;
}

TEST(GlobTest, StarMatchesAnyCharacters) {
  EXPECT_TRUE(MatchesGlob("*.c_fc.weight", "h.0.mlp.c_fc.weight"));
  EXPECT_TRUE(MatchesGlob("h.*.mlp.*", "h.10.mlp.c_fc.bias"));
  EXPECT_TRUE(MatchesGlob("*", ""));
  EXPECT_TRUE(MatchesGlob("a**b", "ab"));
}

TEST(GlobTest, MatchesWholeNames) {
  EXPECT_FALSE(MatchesGlob("c_fc.weight", "h.0.c_fc.weight"));
  EXPECT_FALSE(MatchesGlob("*.weight", "a.weight_g"));
  EXPECT_FALSE(MatchesGlob("ab*ba", "aba"));
  EXPECT_FALSE(MatchesGlob("*a*a*", "a"));
  EXPECT_FALSE(MatchesGlob("", "x"));
}

TEST(GlobTest, OnlyStarIsSpecial) {
  EXPECT_TRUE(MatchesGlob("w[0]?\\", "w[0]?\\"));
  EXPECT_FALSE(MatchesGlob("w[0]", "w0"));
  EXPECT_FALSE(MatchesGlob("a?", "ab"));
  EXPECT_FALSE(MatchesGlob("a.b", "axb"));
}

TEST(GlobTest, ManyStarsDoNotBacktrack) {
  std::string pattern;
  for (int i = 0; i < 100; ++i) pattern += "*a";
  EXPECT_FALSE(MatchesGlob(pattern + "*b*", std::string(1000, 'a')));
}

TEST(NearestNamesTest, FindsTyposInNamesAndGlobs) {
  EXPECT_EQ(NearestNames("lables", ModelNames(2)).front(), "labels");
  EXPECT_EQ(NearestNames("X", ModelNames(2)).front(), "x");
  EXPECT_THAT(NearestNames("*.c_fc.wieght", ModelNames(2)),
              ElementsAre("h.0.mlp.c_fc.weight", "h.1.mlp.c_fc.weight"));
}

TEST(NearestNamesTest, FindsNamesWhoseStartWasLeftOut) {
  EXPECT_EQ(NearestNames("c_attn.weight", ModelNames(2)).front(), "h.0.attn.c_attn.weight");
}

TEST(NearestNamesTest, FindsOneAmongFiftyThousand) {
  EXPECT_EQ(NearestNames("h.9876.mlp.c_fc.bais", ModelNames(10000)).front(),
            "h.9876.mlp.c_fc.bias");
}

TEST(DidYouMeanTest, ListsEachNameOnce) {
  EXPECT_EQ(DidYouMean("w", {}), "");
  EXPECT_EQ(DidYouMean("w", {"w1", "w1"}), "; did you mean 'w1'?");
  EXPECT_EQ(DidYouMean("w", {"w1", "w2", "w3", "w4"}), "; did you mean 'w1', 'w2' or 'w3'?");
}

TEST(DidYouMeanTest, CanKeepToTypos) {
  EXPECT_EQ(DidYouMean("--mseh", {"--mesh", "--memory"}, kTypoEdits), "; did you mean '--mesh'?");
  EXPECT_EQ(DidYouMean("--zero", {"--mesh", "--memory"}, kTypoEdits), "");
}

TEST(PrintableTest, EscapesControlsAndInvalidBytes) {
  EXPECT_EQ(Printable("a\x1b[2J\n\x7f"), "a\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(Printable("\xc2\x9b\xff\xe6\x9d"), "\\xc2\\x9b\\xff\\xe6\\x9d");
  EXPECT_EQ(Quoted("权重 é"), "'权重 é'");
}

}  // namespace
}  // namespace apcc
