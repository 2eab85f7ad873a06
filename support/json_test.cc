#include "support/json.h"

#include <limits>

#include "gtest/gtest.h"

namespace apcc {
namespace {

TEST(JsonTest, KeysKeepTheirOrderAndEmptyValuesTheirKinds) {
  const Json json = {
      {"z", std::numeric_limits<double>::infinity()}, {"b", Json::array()}, {"a", Json::object()}};
  EXPECT_EQ(JsonLine(json), R"({"z":null,"b":[],"a":{}})");
  EXPECT_EQ(PrintableJsonLine(json), R"({"z":null,"b":[],"a":{}})");
}

TEST(JsonTest, APrintableLineShowsWholeNumbersAsIntegers) {
  EXPECT_EQ(PrintableJsonLine({768.0, -2.0, 0.5, 1e30}), "[768,-2,0.5,1e+30]");
}

// U+009B begins a terminal's control sequence.
TEST(JsonTest, ALineIsAsciiWhateverItsStringsHold) {
  EXPECT_EQ(JsonLine({{"name", "\xc2\x9b é \xff"}}), R"({"name":"\u009b \u00e9 \ufffd"})");
}

TEST(JsonTest, APrintableLineShowsBadBytesAndEndsNoScript) {
  EXPECT_EQ(PrintableJsonLine({{"\xff", Json::array({"</script>&", "\"\n é"})}}),
            R"({"\\xff":["\u003c/script\u003e\u0026","\"\\x0a é"]})");
}

}  // namespace
}  // namespace apcc
