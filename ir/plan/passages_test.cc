#include "ir/plan/passages.h"

#include <random>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/plan_builder.h"
#include "ir/plan/timeline.h"
#include "ir/plan/verifier.h"

namespace apcc::plan {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

enum Sections : uint8_t { kPrologue, kFetch, kForward, kBackward, kUpdate };
constexpr int kMicrobatches = 6;
constexpr int kFetched = 100;
constexpr int kConsumed = 101;

void AddCall(proto::Stage& stage, int section, int microbatch) {
  proto::Call& call = *stage.add_schedule();
  call.set_section(section);
  call.set_microbatch(microbatch);
  call.set_slot(microbatch);
}

// Stream 2 fetches into two slots. A forward call sums on stream 1 and keeps a value in two slots,
// and the backward call, a micro-batch later, accumulates it.
PlanBuilder Loop() {
  PlanBuilder b("x=2");
  const auto slotted = [&](const char* name) {
    const Value value = b.Temporary(name, "[4]");
    b.BufferOf(value).set_slots(2);
    b.stage().set_arena_bytes(b.stage().arena_bytes() + b.BufferOf(value).bytes());
    return value;
  };
  const auto begin = [&](proto::Section::Kind kind, int stream) {
    b.stage().add_sections()->set_kind(kind);
    b.On(stream);
  };
  const auto await = [&](int event, int lag) {
    proto::Wait& wait = *b.Add({}, {}).mutable_wait();
    wait.set_event(event);
    wait.set_lag(lag);
  };
  const Value in = b.Input("in", "[4]");
  const Value fetched = slotted("fetched");
  const Value kept = slotted("kept");
  const Value total = b.Temporary("total", "[4]");
  const Value t = b.Temporary("t", "[4]");
  const Value u = b.Temporary("u", "[4]");
  const Value v = b.Temporary("v", "[4]");
  b.BufferOf(v).set_offset(b.BufferOf(t).offset());

  b.stage().mutable_sections(0)->set_kind(proto::Section::PROLOGUE);
  b.Copy(in, total);
  begin(proto::Section::TRANSFER, 2);
  await(kConsumed, 2);
  b.Copy(in, fetched).set_signal(kFetched);
  begin(proto::Section::FORWARD, 0);
  await(kFetched, 0);
  proto::Instruction& first = b.Copy(fetched, t);
  b.On(1).WaitFor(first);
  proto::Instruction& sum = b.AllReduce(0, "x", {t});
  b.On(0).Copy(in, u);
  b.WaitFor(sum);
  b.Apply(proto::ADD, {t, u}, u);
  b.Apply(proto::MUL, {u, fetched}, v);
  b.Copy(v, kept);
  await(-1, 0);
  b.stage().mutable_sections(kForward)->mutable_instructions()->rbegin()->set_signal(kConsumed);
  begin(proto::Section::BACKWARD, 0);
  b.Apply(proto::EXP, {kept}, v);
  b.Apply(proto::ADD, {total, v}, total);
  begin(proto::Section::UPDATE, 0);
  b.Copy(total, b.Output("out", "[4]"));

  for (int m = 0; m <= kMicrobatches; ++m) {
    if (m < kMicrobatches) AddCall(b.stage(), kFetch, m);
    if (m < kMicrobatches) AddCall(b.stage(), kForward, m);
    if (m > 0) AddCall(b.stage(), kBackward, m - 1);
  }
  AddCall(b.stage(), kUpdate, kMicrobatches - 1);
  return b;
}

// "ok", or the complaint, which visiting every instruction must make too.
std::string Verdict(const PlanBuilder& builder) {
  const Plan plan = builder.Build();
  const absl::Status status = Verify(plan);
  EXPECT_EQ(status, Verify(plan, {.every_rank = true}));
  return status.ok() ? "ok" : std::string(status.message());
}

std::vector<size_t> Lengths(const std::vector<Passage>& passages) {
  std::vector<size_t> lengths;
  lengths.reserve(passages.size());
  for (const Passage& passage : passages) lengths.push_back(passage.instructions.size());
  return lengths;
}

TEST(PassagesTest, EndWhereOtherCallsOrClassesAreMet) {
  const RankProgram program = Loop().Build().Specialize(0).value();
  const auto alone = FindPassages(program, [](const Collective&) { return false; });
  EXPECT_THAT(Lengths(alone[kFetch]), IsEmpty());
  EXPECT_THAT(Lengths(alone[kForward]), ElementsAre(8));
  EXPECT_THAT(Lengths(alone[kBackward]), ElementsAre(2));
  // The first micro-batch has 14 tasks, and each later one 2 + 3 + 1.
  EXPECT_EQ(UnrollStep(program, alone).tasks.size(), 2 + 14 + 6 * (kMicrobatches - 1));
  const auto cut = FindPassages(program, [](const Collective&) { return true; });
  EXPECT_THAT(Lengths(cut[kForward]), ElementsAre(3));
}

TEST(PassagesTest, MistakesThatOnlyLaterCallsShowAreFound) {
  EXPECT_EQ(Verdict(Loop()), "ok");
  PlanBuilder b = Loop();
  b.stage().mutable_sections(kFetch)->mutable_instructions(0)->mutable_wait()->set_lag(3);
  EXPECT_THAT(Verdict(b), HasSubstr("writes buffer 'fetched' on stream 2 without waiting"));
  b = Loop();
  b.stage().mutable_sections(kFetch)->mutable_instructions(0)->mutable_wait()->set_lag(0);
  EXPECT_THAT(Verdict(b), HasSubstr("which nothing before it signals"));
  b = Loop();
  b.stage().mutable_buffers(2)->set_slots(1);
  EXPECT_THAT(Verdict(b), HasSubstr("reads buffer 'kept' for micro-batch 0, but fused 'op_kept'"));
}

void Mutate(proto::Stage& stage, std::mt19937& random) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  auto& code = *stage.mutable_sections(kFetch + below(3))->mutable_instructions();
  if (code.empty()) return;
  proto::Instruction& instruction = code[below(code.size())];
  proto::Buffer& buffer = *stage.mutable_buffers(1 + below(stage.buffers_size() - 1));
  auto& views = below(2) == 0 ? *instruction.mutable_inputs() : *instruction.mutable_outputs();
  const int call = below(stage.schedule_size() - 1);
  switch (below(9)) {
    case 0:
      return code.DeleteSubrange(below(code.size()), 1);
    case 1:
      return code.SwapElements(below(code.size()), below(code.size()));
    case 2:
      return instruction.set_stream(below(3));
    case 3:
      if (instruction.has_wait()) instruction.mutable_wait()->set_lag(below(4));
      return;
    case 4:
      return buffer.set_slots(1 + below(3));
    case 5:
      return buffer.set_offset(int64_t{8} * below(20));
    case 6:
      if (!views.empty()) views[below(views.size())].set_buffer(below(stage.buffers_size()));
      return;
    case 7:
      return stage.mutable_schedule(call)->set_slot(below(kMicrobatches));
    default:
      return stage.mutable_schedule()->SwapElements(call, call + 1);
  }
}

TEST(PassagesTest, ChangeNoVerdict) {
  std::mt19937 random(1);
  const PlanBuilder sound = Loop();
  constexpr int kRounds = 6000;
  int accepted = 0;
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    PlanBuilder b = sound;
    for (int edits = 1 + round % 3; edits > 0; --edits) Mutate(b.stage(), random);
    if (Verdict(b) == "ok") ++accepted;
  }
  EXPECT_GT(accepted, kRounds / 20);
  EXPECT_LT(accepted, kRounds / 2);
}

}  // namespace
}  // namespace apcc::plan
