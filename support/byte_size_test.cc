#include "support/byte_size.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"

namespace apcc {
namespace {

using ::absl_testing::IsOkAndHolds;
using ::testing::HasSubstr;

TEST(ByteSizeTest, ReadsUnits) {
  EXPECT_THAT(ByteSizeFromText("60GiB"), IsOkAndHolds(int64_t{60} << 30));
  EXPECT_THAT(ByteSizeFromText("80 GB"), IsOkAndHolds(80'000'000'000));
  EXPECT_THAT(ByteSizeFromText("1.5kib"), IsOkAndHolds(1536));
  EXPECT_THAT(ByteSizeFromText("1e9"), IsOkAndHolds(1'000'000'000));
  EXPECT_THAT(ByteSizeFromText("12B"), IsOkAndHolds(12));
}

TEST(ByteSizeTest, RefusesTheRest) {
  for (const char* text : {"", "GiB", "80G", "-1", "nan", "0x1B", "1 2"}) {
    EXPECT_THAT(ByteSizeFromText(text).status(),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("is not a size")))
        << text;
  }
  EXPECT_THAT(ByteSizeFromText("1e9TiB").status(),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("too large")));
}

}  // namespace
}  // namespace apcc
