#include "support/quantity_text.h"

#include <cstdint>
#include <limits>

#include "gtest/gtest.h"

namespace apcc {
namespace {

TEST(QuantityTextTest, BytesTakeTheLargestUnitThatTheyFill) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1024), "1.00 KiB");
  EXPECT_EQ(FormatBytes(int64_t{3} << 29), "1.50 GiB");
  EXPECT_EQ(FormatBytes(std::numeric_limits<int64_t>::max()), "8.00 EiB");
}

TEST(QuantityTextTest, SecondsDoToo) {
  EXPECT_EQ(FormatSeconds(1.2), "1.20 s");
  EXPECT_EQ(FormatSeconds(0.00456), "4.56 ms");
  EXPECT_EQ(FormatSeconds(12.3e-6), "12.3 us");
}

}  // namespace
}  // namespace apcc
