#include "support/proto_file/compact_text.h"

#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "proto/job.pb.h"

namespace apcc {
namespace {

TEST(CompactTextTest, GivesBackTextThatIsAlreadyCompact) {
  const std::string text = R"(dims { key: "a" value: 1 }
dims { key: "b" value: 0 }
meshes {
  axes { name: "a_rather_long_name_for_an_axis" size: 2 }
  axes { name: "another_rather_long_name" size: 2 }
  ranks: [3, 2, 1, 0]
}
shard { pattern: "\"é\n" spec: "dp,_" }
optimizer { kind: ADAM lr: 0.30000000000000004 weight_decay: 0 }
freeze: [
  "transformer.h.0.attn.c_attn.weight", "transformer.h.1.attn.c_attn.weight",
  "transformer.h.2.attn.c_attn.weight"
]
zero {}
)";
  proto::Job job;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &job));
  EXPECT_EQ(CompactText(job), text);
}

}  // namespace
}  // namespace apcc
