#include "runtime/safetensors.h"

#include <cstdint>
#include <filesystem>

#include "absl/log/absl_check.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"

namespace apcc::runtime {
namespace {

using ::absl_testing::IsOkAndHolds;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Path() { return testing::TempDir() + "tensors.safetensors"; }

std::string Framed(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

absl::StatusOr<SafetensorsFile> OpenBytes(const std::string& bytes) {
  ABSL_CHECK_OK(WriteFileAtomically(Path(), bytes));
  return SafetensorsFile::Open(Path());
}

TEST(SafetensorsTest, ReadsScalarsEmptyTensorsAndAnyOrder) {
  const auto file = OpenBytes(Framed(R"({
      "__metadata__": {"format": "pt"},
      "a": {"dtype": "BF16", "shape": [], "data_offsets": [3, 5]},
      "b": {"dtype": "U8", "shape": [1, 3], "data_offsets": [0, 3]},
      "c": {"dtype": "F32", "shape": [0, 7], "data_offsets": [3, 3]}}  )",
                                     "xyzpq"));
  ABSL_ASSERT_OK(file);
  EXPECT_THAT(file->Names(), ElementsAre("a", "b", "c"));
  using testing::FieldsAre;
  EXPECT_THAT(file->Get("a"), IsOkAndHolds(FieldsAre(proto::BF16, Shape{}, "pq")));
  EXPECT_THAT(file->Get("b"), IsOkAndHolds(FieldsAre(proto::U8, Shape{1, 3}, "xyz")));
  EXPECT_THAT(file->Get("c"), IsOkAndHolds(FieldsAre(proto::F32, Shape{0, 7}, "")));
  EXPECT_THAT(file->Get("d"), StatusIs(absl::StatusCode::kNotFound, HasSubstr("no tensor 'd'")));
}

TEST(SafetensorsTest, AForeignTypeFailsOnlyWhenAskedFor) {
  const auto file = OpenBytes(
      Framed(R"({"a": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]}})", "x"));
  ABSL_ASSERT_OK(file);
  EXPECT_THAT(file->Get("a"), StatusIs(absl::StatusCode::kUnimplemented, HasSubstr("F8_E4M3")));
}

TEST(SafetensorsTest, RefusesDamagedFiles) {
  const auto one = [](const std::string& dtype, const std::string& shape,
                      const std::string& offsets) {
    return Framed(R"({"a": {"dtype": )" + dtype + R"(, "shape": )" + shape +
                      R"(, "data_offsets": )" + offsets + "}}",
                  "abcd");
  };
  const std::string u8 = R"("U8")";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "too short"},
      {"1234567", "too short"},
      {"version https://git-lfs", "Git LFS pointer"},
      {std::string(16, '\xff'), "header claims"},
      {Framed("", ""), "not a JSON object"},
      {Framed("{", ""), "not a JSON object"},
      {Framed("[]", ""), "not a JSON object"},
      {Framed("{\"\xff\": 1}", ""), "not a JSON object"},
      {Framed(std::string(100000, '[') + std::string(100000, ']'), ""), "not a JSON object"},
      {Framed(R"({"__metadata__": {"a": 1}})", ""), "metadata"},
      {Framed(R"({"a": 1})", ""), "'a' has no valid dtype"},
      {Framed("{}", "x"), "1 bytes belong to no tensor"},
      {one("1", "[4]", "[0, 4]"), "no valid dtype"},
      {one(R"("F33")", "[4]", "[0, 4]"), "unknown dtype 'F33'"},
      {one(R"("ELEMENT_TYPE_UNSPECIFIED")", "[4]", "[0, 4]"), "unknown dtype"},
      {one(R"("BOOL")", "[4]", "[0, 4]"), "neither 0 nor 1"},
      {one(u8, "4", "[0, 4]"), "no valid shape"},
      {one(u8, "[-4]", "[0, 4]"), "no valid shape"},
      {one(u8, "[4.5]", "[0, 4]"), "no valid shape"},
      {one(u8, "[18446744073709551615]", "[0, 4]"), "no valid shape"},
      {one(u8, "[4611686018427387905, 4]", "[0, 4]"), "impossible shape"},
      {one(u8, "[5]", "[0, 4]"), "has 4 bytes, but u8[5] takes 5"},
      {one(u8, "[4]", "[0]"), "no valid data_offsets"},
      {one(u8, "[4]", "[4, 0]"), "no valid data_offsets"},
      {one(u8, "[5]", "[0, 5]"), "cut short"},
      {one(u8, "[3]", "[1, 4]"), "follows a gap"},
      {Framed(R"({"a": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]},
                  "b": {"dtype": "U8", "shape": [2], "data_offsets": [1, 3]}})",
              "abc"),
       "'b' overlaps"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_THAT(OpenBytes(bytes).status(), StatusIs(absl::StatusCode::kInvalidArgument,
                                                    AllOf(HasSubstr(Path()), HasSubstr(message))));
  }
}

TEST(SafetensorsTest, WritesWideTypesFirstAfterAPaddedHeader) {
  ABSL_ASSERT_OK(
      WriteSafetensors(Path(), {{"aa", {proto::U8, {1}, "x"}}, {"b", {proto::F32, {}, "pqrs"}}}));
  EXPECT_THAT(ReadFile(Path()),
              IsOkAndHolds(Framed(R"({"__metadata__":{"format":"pt"},)"
                                  R"("aa":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},)"
                                  R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[]}}       )",
                                  "pqrsx")));
}

TEST(SafetensorsTest, AFailedWriteLeavesNoFile) {
  const std::string path = testing::TempDir() + "never.safetensors";
  const auto write = [&](const std::vector<TensorSpec>& specs,
                         const absl::StatusOr<std::string>& bytes) {
    return WriteSafetensors(path, specs, [&](int) { return bytes; });
  };
  const TensorSpec a{"a", proto::U8, {1}};
  EXPECT_THAT(write({a}, absl::InternalError("no")), StatusIs(absl::StatusCode::kInternal));
  EXPECT_THAT(write({a}, "xy"), StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("2 bytes")));
  EXPECT_THAT(write({a, a}, "x"), StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("taken")));
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace apcc::runtime
