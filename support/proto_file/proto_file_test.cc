#include "support/proto_file/proto_file.h"

#include <string>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/job.pb.h"
#include "support/file.h"

namespace apcc {
namespace {

using ::absl_testing::IsOk;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

proto::Job Parsed(std::string_view bytes) {
  proto::Job job;
  EXPECT_THAT(ParseProtoFile(bytes, "x.job", 1, job), IsOk());
  return job;
}

std::string Refusal(std::string_view bytes) {
  proto::Job job;
  const absl::Status status = ParseProtoFile(bytes, "x.job", 1, job);
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes.push_back(static_cast<char>(big_endian ? unit >> 8 : unit));
    bytes.push_back(static_cast<char>(big_endian ? unit : unit >> 8));
  }
  return bytes;
}

TEST(ProtoFileTest, TellsTheEncodingFromTheContent) {
  EXPECT_EQ(Parsed("# A comment.\nloss: 'nll'").loss(), "nll");
  EXPECT_EQ(Parsed(R"( {"loss": "nll"})").loss(), "nll");
  EXPECT_EQ(Parsed("\x3a\x03nll").loss(), "nll");
}

TEST(ProtoFileTest, ReadsBinaryThatLooksLikeText) {
  EXPECT_EQ(Parsed("B\th100:4x16").cluster(), "h100:4x16");
}

TEST(ProtoFileTest, ReadsWhatWindowsWrites) {
  EXPECT_EQ(Parsed("\xef\xbb\xbf# A comment.\r\nloss: 'nll'\r\n").loss(), "nll");
  EXPECT_EQ(Parsed("\xef\xbb\xbf{\r\n\"loss\": \"nll\"}\r\n").loss(), "nll");
  EXPECT_EQ(Parsed("# A comment.\rloss: 'nll'\r").loss(), "nll");
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(Parsed(Utf16(u"\ufeffloss: 'é损😀'\r\n", big_endian)).loss(), "é损😀");
    EXPECT_EQ(Parsed(Utf16(u"loss: 'nll'", big_endian)).loss(), "nll");
  }
}

TEST(ProtoFileTest, ErrorsGiveFileLineAndCause) {
  EXPECT_THAT(Refusal("loss: 'nll'\n\nmesh {}"),
              AllOf(StartsWith("x.job:3:"), HasSubstr("no field 'mesh'; did you mean 'meshes'")));
  EXPECT_THAT(Refusal("optimizer { kind: adamw }"), HasSubstr("capitals"));
  EXPECT_THAT(Refusal("meshes {"), HasSubstr("the end of the file"));
  EXPECT_THAT(Refusal("{\"optimizer\":\n{\"kind\": \"LION\"}\n}"), StartsWith("x.job:2:"));
  EXPECT_THAT(Refusal("{\n\"dims\":\n"), StartsWith("x.job:2:"));
  EXPECT_THAT(Refusal("{\n\"loss\": \"nll\",\n\"mesh\": 1}"),
              AllOf(StartsWith("x.job:3:"), HasSubstr("'mesh'")));
}

TEST(ProtoFileTest, RefusesANewerVersionWhateverElseItHolds) {
  for (const char* bytes :
       {"format_version: 2", "novel { a: [1, 2] } optimizer { kind: LION } format_version: 2",
        R"({"novel": {"a": 1}, "optimizer": {"kind": "LION"}, "formatVersion": 2})",
        R"({"dims": [1], "format_version": 2})", "\xf8\x07\x01\x08\x02"}) {
    EXPECT_EQ(Refusal(bytes), "x.job is a Job of format version 2; this apcc reads up to 1");
  }
}

TEST(ProtoFileTest, RefusesOtherFiles) {
  EXPECT_THAT(Refusal(""), HasSubstr("is empty"));
  // Cut short, with an unknown field, and with a known field of another type.
  for (const char* bytes : {"\x08\x01\x3a\x09nll", "\x08\x01\xf8\x07\x01", "\x08\x08\x38\x01"}) {
    EXPECT_THAT(Refusal(bytes), StartsWith("x.job is not a Job"));
  }
  proto::Job job;
  EXPECT_TRUE(absl::IsNotFound(ReadProtoFile(testing::TempDir() + "/absent.job", 1, job)));
}

TEST(ProtoFileTest, WritesEachEncodingWithSortedMaps) {
  proto::Job job;
  job.mutable_optimizer()->set_weight_decay(0);
  for (char name = 'z'; name >= 'a'; --name) (*job.mutable_dims())[std::string("dim_") + name] = 7;
  for (const char* name : {"/job.bin", "/job.txtpb", "/job.json"}) {
    const std::string path = testing::TempDir() + name;
    ASSERT_THAT(WriteProtoFile(path, job), IsOk());
    const std::string bytes = ReadFile(path).value();
    for (char dim = 'a'; dim < 'z'; ++dim) {
      EXPECT_LT(bytes.find(std::string("dim_") + dim),
                bytes.find(std::string("dim_") + static_cast<char>(dim + 1)));
    }
    const proto::Job read = Parsed(bytes);
    EXPECT_EQ(read.dims_size(), 26) << name;
    EXPECT_TRUE(read.optimizer().has_weight_decay()) << name;
  }
}

}  // namespace
}  // namespace apcc
