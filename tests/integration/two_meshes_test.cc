// A model whose first half runs on ranks 0 and 1, and its second on ranks 2 and 3.
#include <variant>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

proto::Program Model() {
  ProgramBuilder b;
  const std::string ids = b.Input("ids", proto::I32, {4});
  const std::string labels = b.Input("labels", proto::F32, {4, 1});
  std::string x = b.Op("Gather", {b.Parameter("embedding", {1024, 1024}, NormalSource(1)), ids});
  x = Linear(b, "up", x, 1024, 4096);
  x = b.Op("MatMul", {x, b.Parameter("matrix", {4096, 4096}, NormalSource(1.0 / 64))});
  x = b.NamedOp("gelu", "Gelu", {x}, {{"approximate", "tanh"}});
  x = b.Op("Add", {Linear(b, "left", x, 4096, 1024), Linear(b, "right", x, 4096, 1024)});
  b.Output(MeanSquare(b, b.Op("Sub", {x, labels})), "loss");
  return b.program();
}

proto::Job TwoMeshes() {
  return MakeJob("", {}, R"pb(
    meshes {
      name: "A"
      axes { name: "x" size: 2 }
      ranks: [ 0, 1 ]
    }
    meshes {
      name: "B"
      axes { name: "x" size: 2 }
      ranks: [ 2, 3 ]
    }
    shard { pattern: "ids" spec: "_" mesh: "A" }
    shard { pattern: "embedding" spec: "x,_" mesh: "A" }
    shard { pattern: "up.weight" spec: "_,x" mesh: "A" }
    shard { pattern: "matrix" spec: "x,_" mesh: "A" }
    shard { pattern: "left.weight" spec: "x,_" mesh: "B" }
    shard { pattern: "right.weight" spec: "x,_" mesh: "B" }
    shard { pattern: "labels" spec: "_,_" mesh: "B" }
    optimizer { kind: ADAM lr: 1e-5 }
  )pb");
}

// The step's messages, in order, as in "send 8192 to 2".
std::vector<std::string> Messages(const plan::RankProgram& program) {
  std::vector<std::string> messages;
  for (const plan::Instruction& instruction : Collectives(StepOf(program), proto::SEND_RECV)) {
    EXPECT_EQ(instruction.name, "gelu");
    const auto& move = std::get<plan::Collective>(instruction.operation).moves[0];
    for (const Message& m : move.sends) {
      messages.push_back("send " + std::to_string(m.count) + " to " + std::to_string(m.peer));
    }
    for (const Message& m : move.receives) {
      messages.push_back("recv " + std::to_string(m.count) + " from " + std::to_string(m.peer));
    }
  }
  return messages;
}

std::vector<std::string> Broadcasts(const plan::RankProgram& program) {
  std::vector<std::string> names;
  for (const plan::Instruction& instruction : Collectives(program.startup, proto::BROADCAST)) {
    for (const plan::View& view : instruction.outputs) {
      names.push_back(program.buffers[view.buffer].name);
    }
  }
  return names;
}

TEST(TwoMeshesTest, TheGeluAndItsGradientCrossOnce) {
  const plan::Plan plan = MustCompile(Model(), TwoMeshes());
  // Each rank has half of f32[4,4096].
  EXPECT_THAT(Messages(MustSpecialize(plan, 0)), ElementsAre("send 8192 to 2", "recv 8192 from 2"));
  EXPECT_THAT(Messages(MustSpecialize(plan, 1)), ElementsAre("send 8192 to 3", "recv 8192 from 3"));
  EXPECT_THAT(Messages(MustSpecialize(plan, 2)), ElementsAre("recv 8192 from 0", "send 8192 to 0"));
  EXPECT_THAT(Messages(MustSpecialize(plan, 3)), ElementsAre("recv 8192 from 1", "send 8192 to 1"));
}

TEST(TwoMeshesTest, StartupBroadcastsOnlyTheSecondMeshsBiases) {
  const plan::Plan plan = MustCompile(Model(), TwoMeshes());
  for (int64_t rank : {0, 1}) EXPECT_THAT(Broadcasts(MustSpecialize(plan, rank)), IsEmpty());
  for (int64_t rank : {2, 3}) {
    EXPECT_THAT(Broadcasts(MustSpecialize(plan, rank)),
                UnorderedElementsAre("left.bias", "right.bias"));
  }
}

TEST(TwoMeshesTest, TrainingMatchesTheOracle) { ExpectMatchesOracle(Model(), TwoMeshes()); }

}  // namespace
}  // namespace apcc
