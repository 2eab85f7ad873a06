#include "runtime/weights.h"

#include <cstring>
#include <filesystem>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/file.h"
#include "support/status_is.h"

namespace apcc::runtime {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::string NewPath() {
  static int count = 0;
  std::string path = absl::StrCat(testing::TempDir(), "given", count++);
  std::filesystem::remove_all(path);
  return path;
}

TensorView Pair(std::string_view letters) { return {proto::U8, {2}, letters}; }

std::string File(const TensorViews& tensors, std::string path = NewPath()) {
  ABSL_CHECK_OK(WriteSafetensors(path, tensors));
  return path;
}

absl::StatusOr<GivenWeights> Open(const std::vector<std::string>& paths,
                                  const std::vector<std::string>& rules = {}) {
  return GivenWeights::Open(paths, rules, {"net.0.w", "net.1.w", "head"});
}

// The bytes, or the error's message.
std::string Take(GivenWeights& weights, const std::string& name,
                 const std::vector<std::string>& aliases = {}, Run part = {0, 2}) {
  const auto initializer = weights.Claim({name, proto::U8, {2}}, aliases, Region{{part}});
  if (!initializer.ok()) return std::string(initializer.status().message());
  std::string space(2, '\0');
  return *initializer ? std::string((*initializer)->Read(0, absl::MakeSpan(space))) : "none";
}

TEST(WeightsTest, LaterFilesWinUnderAnyName) {
  auto weights = Open(
      {File({{"net.0.w", Pair("aa")}, {"net.1.w", Pair("bb")}}), File({{"head", Pair("cc")}})});
  ABSL_ASSERT_OK(weights);
  EXPECT_EQ(Take(*weights, "net.0.w", {"head"}), "cc");
  EXPECT_EQ(Take(*weights, "net.1.w"), "bb");
  EXPECT_THAT(*weights->Review(), IsEmpty());
}

TEST(WeightsTest, EveryFileMustBeOfUse) {
  auto weights = Open({File({{"head", Pair("aa")}}), File({{"tail", Pair("cc")}})});
  EXPECT_EQ(Take(*weights, "head"), "aa");
  EXPECT_THAT(weights->Review().status(), StatusIs(kInvalid, HasSubstr("it has 'tail'")));
}

TEST(WeightsTest, ComparesTiedCopiesOnlyInItsOwnPart) {
  auto weights = Open({File({{"net.0.w", Pair("ab")}, {"head", Pair("ac")}})});
  EXPECT_EQ(Take(*weights, "net.0.w", {"head"}, {0, 1}), "ab");
  EXPECT_THAT(Take(*weights, "net.0.w", {"head"}, {1, 1}), HasSubstr("ties them"));
}

TEST(WeightsTest, ReadsAFolder) {
  const std::string folder = NewPath();
  std::filesystem::create_directory(folder);
  EXPECT_THAT(Open({folder}).status(), StatusIs(absl::StatusCode::kNotFound, HasSubstr("neither")));
  ABSL_CHECK_OK(WriteFileAtomically(folder + "/checkpoint.json", "{}"));
  EXPECT_THAT(Open({folder}).status(), StatusIs(kInvalid, HasSubstr("give it to --resume")));
  File({{"head", Pair("aa")}}, folder + "/one");
  File({{"net.0.w", Pair("bb")}}, folder + "/two");
  const auto with_index = [&](std::string_view text) {
    ABSL_CHECK_OK(WriteFileAtomically(folder + "/model.safetensors.index.json", text));
    return Open({folder});
  };
  auto sharded = with_index(R"({"weight_map": {"head": "one", "net.0.w": "two"}})");
  ABSL_ASSERT_OK(sharded);
  EXPECT_EQ(Take(*sharded, "head") + Take(*sharded, "net.0.w"), "aabb");
  auto by_index = Open({folder + "/model.safetensors.index.json"});
  ABSL_ASSERT_OK(by_index);
  EXPECT_EQ(Take(*by_index, "head"), "aa");

  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{", "weight_map"},
      {R"({"weight_map": []})", "weight_map"},
      {R"({"weight_map": {"head": 1}})", "no file of its own folder for 'head'"},
      {R"({"weight_map": {"head": "../one"}})", "no file of its own folder for 'head'"},
      {R"({"weight_map": {"head": "two"}})", "puts 'head' in 'two', which lacks it"},
      {R"({"weight_map": {"head": "three"}})", "cannot read .*three"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(std::string(with_index(text).status().message()), ContainsRegex(message));
  }
  File({{"head", Pair("cc")}}, folder + "/model.safetensors");
  auto single = Open({folder});
  EXPECT_EQ(Take(*single, "head"), "cc");
}

TEST(WeightsTest, WidensSixteenBitFloats) {
  // 1 and -2.5, after an element that is skipped.
  const std::string path = File({{"bf", {proto::BF16, {3}, {"??\x80\x3f\x20\xc0", 6}}},
                                 {"half", {proto::F16, {3}, {"??\x00\x3c\x00\xc1", 6}}}});
  auto weights = Open({path});
  for (const char* name : {"bf", "half"}) {
    const auto initializer = weights->Claim({name, proto::F32, {3}}, {}, std::nullopt);
    ABSL_ASSERT_OK(initializer);
    std::vector<float> values(2);
    std::string space(8, '\0');
    std::memcpy(values.data(), (*initializer)->Read(1, absl::MakeSpan(space)).data(), 8);
    EXPECT_THAT(values, ElementsAre(1, -2.5));
  }
  EXPECT_THAT(weights->Notes(), ElementsAre(HasSubstr("'bf', 'half', which are widened")));
  EXPECT_THAT(weights->Claim({"bf", proto::F64, {3}}, {}, std::nullopt).status(),
              StatusIs(kInvalid, ContainsRegex("'bf' in .* is bf16")));
}

TEST(WeightsTest, RoundsToTheNearestEven) {
  // 1 + 2^-8 and 1 + 3 * 2^-8 lie halfway between two bf16.
  const std::string path =
      File({{"w", {proto::F32, {2}, {"\x00\x80\x80\x3f\x00\x80\x81\x3f", 8}}}});
  auto weights = Open({path});
  const auto initializer = weights->Claim({"w", proto::BF16, {2}}, {}, std::nullopt);
  ABSL_ASSERT_OK(initializer);
  std::string space(4, '\0');
  EXPECT_EQ((*initializer)->Read(0, absl::MakeSpan(space)), "\x80\x3f\x82\x3f");
  EXPECT_THAT(weights->Notes(), ElementsAre(HasSubstr("holds 'w' in 16 bits")));
}

TEST(WeightsTest, RenamesByTheLastRuleThatFits) {
  const std::string path =
      File({{"h.0.w", Pair("aa")}, {"h.1.w", Pair("bb")}, {"head", Pair("cc")}});
  auto weights = Open({path}, {"h*.*=net*.*"});
  ABSL_ASSERT_OK(weights);
  EXPECT_EQ(Take(*weights, "net.0.w") + Take(*weights, "net.1.w") + Take(*weights, "head"),
            "aabbcc");
  auto swapped = Open({path}, {"h.*=net.*", "h.0.*=net.1.*", "h.1.w=net.0.w"});
  ABSL_ASSERT_OK(swapped);
  EXPECT_EQ(Take(*swapped, "net.0.w") + Take(*swapped, "net.1.w"), "bbaa");
}

TEST(WeightsTest, RefusesBadRules) {
  const std::string path = File({{"h.0.w", Pair("aa")}, {"head", Pair("cc")}});
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"h.*", "is not FROM=TO"},
      {"h.*=head", "same number of *"},
      {"g.*=net.*", "matches no tensor of --weights; did you mean 'h.0.w'"},
      {"h.*=nat.*", "such as 'nat.0.w'; did you mean 'net.0.w'"},
      {"h.0.w=head", "are named 'head'"},
  };
  for (const auto& [rule, message] : cases) {
    EXPECT_THAT(Open({path}, {rule}).status(), StatusIs(kInvalid, HasSubstr(message)));
  }
  EXPECT_THAT(Open({}, {"a=b"}).status(), StatusIs(kInvalid, HasSubstr("needs --weights")));
}

}  // namespace
}  // namespace apcc::runtime
