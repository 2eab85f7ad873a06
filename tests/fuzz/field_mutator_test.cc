#include "tests/fuzz/field_mutator.h"

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "google/protobuf/field_mask.pb.h"
#include "gtest/gtest.h"

// In place of libFuzzer's, which may give any bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t /*size*/, size_t /*room*/) {
  data[0] = '?';
  return 1;
}

namespace apcc::fuzz {
namespace {

TEST(FieldMutatorTest, TextsOfEarlierMessagesComeBackAndNoOthers) {
  FieldMutator mutator;
  std::set<std::string> given;
  std::set<std::string> recalled;
  for (int i = 0; i < 4000; ++i) {
    const std::string name = absl::StrCat("name ", i);
    given.insert(name);
    google::protobuf::FieldMask message;
    message.add_paths(name);
    mutator.Mutate(message);
    for (const std::string& text : message.paths()) {
      if (text != name && text != "?") recalled.insert(text);
    }
  }
  EXPECT_THAT(recalled, testing::Not(testing::IsEmpty()));
  for (const std::string& text : recalled) EXPECT_TRUE(given.contains(text)) << '"' << text << '"';
}

}  // namespace
}  // namespace apcc::fuzz
