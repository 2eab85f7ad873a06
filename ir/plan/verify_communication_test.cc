// Ranks that disagree about a collective, and deadlocks.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "ir/plan/verifier_fixture.h"

namespace apcc::plan {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(VerifierTest, EverySendHasItsReceive) {
  PlanBuilder b = TwoStagePlan(2, 4);
  Code(b, 1)[0].mutable_collective()->set_channel(9);
  EXPECT_EQ(Verdict(b),
            "rank 0: send 'op_h' (forward instruction 1) of buffer 'h' has no matching receive on "
            "rank 2 (channel 0)");
  b = TwoStagePlan(2, 4);
  Code(b, 1).RemoveLast();
  EXPECT_THAT(Verdict(b), HasSubstr("of buffer 'y' has no matching send on rank 2"));
}

TEST(VerifierTest, ASendAndItsReceiveAgree) {
  auto verdict = [](const char* layout, ElementType type) {
    PlanBuilder b;
    b.AddMesh("A", "", {0});
    b.AddMesh("B", "", {1});
    b.AddStage({0});
    b.Send(0, b.Input("in", "[4]"), b.Layout("[4]", 1));
    b.AddStage({1});
    b.Receive(0, b.Layout(layout, 0), b.Output("out", layout, type));
    return Verdict(b);
  };
  EXPECT_EQ(verdict("[4]", proto::F32), "ok");
  EXPECT_THAT(verdict("[5]", proto::F32), HasSubstr("disagrees on the count with rank 1's recv"));
  EXPECT_THAT(verdict("[4]", proto::I32), HasSubstr("disagrees on the type"));
}

// Ranks 0 and 1 share a mesh, but rank 1 is in a second one too, and so in a stage of its own.
PlanBuilder OverlappingMeshes() {
  PlanBuilder b;
  b.AddMesh("A", "x=2");
  b.AddMesh("B", "", {1});
  for (const std::vector<int>& meshes : {std::vector{0}, std::vector{0, 1}}) {
    b.AddStage(meshes);
    const Value small = b.Lasting("small", "[3]");
    const Value large = b.Lasting("large", "[5]");
    b.On(1).AllReduce(0, "x", {small});
    b.On(2).AllReduce(1, "x", {large});
  }
  return b;
}

TEST(VerifierTest, AGroupAgreesOnOrderStreamKindAndReduction) {
  PlanBuilder b = OverlappingMeshes();
  EXPECT_EQ(Verdict(b), "ok");
  Code(b, 1).SwapElements(0, 1);
  EXPECT_THAT(Verdict(b), HasSubstr("buffer 'small', but rank 1 has them in the other order"));
  b = OverlappingMeshes();
  Code(b, 1)[0].set_stream(2);
  EXPECT_THAT(Verdict(b), HasSubstr("disagrees on the stream"));
  b = OverlappingMeshes();
  proto::Collective& changed = *Code(b, 1)[0].mutable_collective();
  changed.set_kind(proto::BROADCAST);
  changed.mutable_moves(0)->set_from(changed.moves(0).to());
  EXPECT_THAT(Verdict(b), HasSubstr("disagrees on the kind"));
  b = OverlappingMeshes();
  Code(b, 1)[0].mutable_collective()->set_reduction(proto::MAX);
  b.message()
      .mutable_shardings(Code(b, 1)[0].collective().moves(0).from())
      ->set_partial_is_max(true);
  EXPECT_THAT(Verdict(b), HasSubstr("disagrees on the reduction"));
  b = OverlappingMeshes();
  Code(b, 1).RemoveLast();
  EXPECT_THAT(Verdict(b), HasSubstr("no matching all_reduce on rank 1"));
}

// Each of three stages sends to the next, and then receives from the one before.
PlanBuilder Ring(int receive_stream) {
  PlanBuilder b;
  for (int s = 0; s < 3; ++s) b.AddMesh(absl::StrCat("M", s), "", {s});
  for (int s = 0; s < 3; ++s) {
    b.AddStage({s});
    b.On(1).Send(s, b.Input(absl::StrCat("in", s), "[4]"), b.Layout("[4]", (s + 1) % 3));
    const int before = (s + 2) % 3;
    b.On(receive_stream).Receive(before, b.Layout("[4]", before), b.Temporary("arrived", "[4]"));
  }
  return b;
}

TEST(VerifierTest, SendsDoNotBuffer) {
  PlanBuilder b = Ring(1);
  EXPECT_THAT(Verdict(b),
              AllOf(HasSubstr("deadlock"), HasSubstr("rank 0, stream 1 is held at send 'op_in0'"),
                    HasSubstr("rank 2, stream 1 is held at send 'op_in2'")));
  Code(b, 0).SwapElements(0, 1);
  EXPECT_EQ(Verdict(b), "ok");
}

TEST(VerifierTest, ARanksCollectivesRunOneAtATimeWhateverTheirStreams) {
  PlanBuilder b = Ring(2);
  EXPECT_THAT(Verdict(b),
              AllOf(HasSubstr("deadlock"), HasSubstr("rank 1, stream 1 is held at send 'op_in1'")));
  Code(b, 0).SwapElements(0, 1);
  EXPECT_EQ(Verdict(b), "ok");
}

}  // namespace
}  // namespace apcc::plan
