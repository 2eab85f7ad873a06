// Races, and values that are lost or never written.
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "ir/plan/verifier_fixture.h"

namespace apcc::plan {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(VerifierTest, RemovingAnyWaitNamesTheBuffer) {
  std::vector<std::string> verdicts;
  for (int i = 0;; ++i) {
    PlanBuilder b = TrainingPlan("dp=2,tp=2", 4, 4);
    if (i == Code(b).size()) break;
    if (!Code(b)[i].has_wait()) continue;
    Code(b).DeleteSubrange(i, 1);
    verdicts.push_back(Verdict(b));
  }
  EXPECT_THAT(
      verdicts,
      testing::ElementsAre(
          "rank 0: race: all_reduce 'op_sum' (forward instruction 2) reads buffer 'sum' on "
          "stream 1 without waiting for matmul 'op_sum' (forward instruction 1) on stream "
          "0, which writes it",
          HasSubstr("reads buffer 'g1' on stream 2"), HasSubstr("reads buffer 'sum' on stream 0"),
          HasSubstr("reads buffer 'g1' on stream 0")));
}

TEST_F(RuleTest, OrderIsTransitive) {
  proto::Instruction& first = b_.Copy(in_, t_);
  b_.On(1).WaitFor(first);
  proto::Instruction& second = b_.Copy(in_, u_);
  b_.On(2).WaitFor(second);
  b_.Copy(t_, t_);
  EXPECT_EQ(Verdict(b_), "ok");
}

TEST_F(RuleTest, WaitWithoutAnEarlierSignal) {
  b_.On(1).Add({}, {}).mutable_wait()->set_event(5);
  b_.On(0).Copy(in_, t_).set_signal(5);
  EXPECT_THAT(Verdict(b_), HasSubstr("event 5, which nothing before it signals"));
}

TEST_F(RuleTest, MemoryReusedWhileAnotherStreamReadsIt) {
  const Value reuse = b_.Temporary("reuse", "[4,4]");
  b_.BufferOf(reuse).set_offset(b_.BufferOf(t_).offset());
  proto::Instruction& written = b_.Copy(in_, t_);
  b_.On(1).WaitFor(written);
  b_.Collective(proto::ALL_REDUCE, 0, "x", {t_}, {u_});
  b_.On(0).Copy(in_, reuse);
  EXPECT_THAT(Verdict(b_), AllOf(HasSubstr("writes buffer 'reuse' on stream 0"),
                                 HasSubstr("reads buffer 't' in the same memory")));
}

TEST(VerifierTest, ReadingAWholeBufferForgetsNoReaderOfAHalf) {
  for (const int64_t overwritten : {0, 4}) {
    PlanBuilder b("");
    const Value in = b.Input("in", "[8]");
    const Value t = b.Temporary("t", "[8]");
    proto::Instruction& written = b.Copy(in, t);
    b.On(1).WaitFor(written);
    b.Copy(t.Window(4, {4}, {1}), b.Output("half", "[4]"));
    b.On(0).Copy(t, b.Output("whole", "[8]"));
    b.Copy(in.Window(0, {4}, {1}), t.Window(overwritten, {4}, {1}));
    EXPECT_THAT(Verdict(b), testing::Conditional(overwritten == 0, "ok",
                                                 HasSubstr("writes buffer 't' on stream 0")));
  }
}

TEST(VerifierTest, ReadingAWholeBufferForgetsNoWriterOfAHalf) {
  for (const int64_t read : {0, 4}) {
    PlanBuilder b("");
    const Value in = b.Input("in", "[4]");
    const Value t = b.Temporary("t", "[8]");
    proto::Instruction& first = b.Copy(in, t.Window(0, {4}, {1}));
    b.Copy(in, t.Window(4, {4}, {1}));
    b.Copy(t, b.Output("whole", "[8]"));
    b.On(1).WaitFor(first);
    b.Copy(t.Window(read, {4}, {1}), b.Output("half", "[4]"));
    EXPECT_THAT(Verdict(b),
                testing::Conditional(read == 0, "ok", HasSubstr("reads buffer 't' on stream 1")));
  }
}

TEST_F(RuleTest, TwoStreamsWriteOneBuffer) {
  b_.Copy(in_, t_);
  b_.On(2).Copy(in_, t_);
  EXPECT_THAT(Verdict(b_), HasSubstr("writes buffer 't' on stream 2"));
}

TEST_F(RuleTest, ReadAfterAnotherBufferOverwroteIt) {
  const Value small = b_.Temporary("small", "[]");
  b_.BufferOf(small).set_offset(b_.BufferOf(t_).offset() + 8);
  b_.Copy(in_, t_);
  b_.Copy(in_.Window(0, {}, {}), small);
  b_.Copy(t_, u_);
  EXPECT_THAT(Verdict(b_), AllOf(HasSubstr("reads buffer 't' after fused 'op_small'"),
                                 HasSubstr("overwrote it with buffer 'small'")));
}

TEST_F(RuleTest, OutputOverAnotherBufferThatItReads) {
  b_.BufferOf(u_).set_offset(b_.BufferOf(t_).offset() + 4);
  b_.Copy(in_, t_);
  b_.Copy(t_, u_);
  EXPECT_THAT(Verdict(b_), HasSubstr("writes buffer 'u' over buffer 't', which it uses itself"));
}

TEST(VerifierTest, EveryPieceMustBeWritten) {
  // Rows, then columns, of a 3 x 3 matrix.
  for (const auto& [step, stride] : {std::pair{3, 1}, std::pair{1, 3}}) {
    for (int64_t skipped = 0; skipped <= 3; ++skipped) {
      PlanBuilder b("");
      const Value in = b.Input("in", "[3]");
      const Value t = b.Temporary("t", "[3,3]");
      for (int64_t i = 0; i < 3; ++i) {
        if (i != skipped) b.Copy(in, t.Window(i * step, {3}, {stride}));
      }
      b.Copy(t, b.Output("out", "[3,3]"));
      if (skipped == 3) {
        EXPECT_EQ(Verdict(b), "ok");
      } else {
        EXPECT_THAT(Verdict(b), HasSubstr("'t' before it is written"));
      }
    }
  }
}

TEST(VerifierTest, AColumnThatIsWrittenTwiceDoesNotStandForAnother) {
  PlanBuilder b("");
  const Value in = b.Input("in", "[3]");
  const Value t = b.Temporary("t", "[3,4]");
  for (const int64_t column : {0, 1, 1, 3}) b.Copy(in, t.Window(column, {3}, {4}));
  b.Copy(t, b.Output("out", "[3,4]"));
  EXPECT_THAT(Verdict(b), HasSubstr("'t' before it is written"));
}

TEST_F(RuleTest, SlotsAreSeparateMemoryAndEvents) {
  b_.BufferOf(u_).set_slots(2);
  b_.stage().set_arena_bytes(256);
  proto::Instruction& forward = b_.Copy(in_, u_);
  b_.stage().add_sections()->set_kind(proto::Section::BACKWARD);
  b_.On(1).WaitFor(forward);
  b_.Copy(u_, t_);
  auto schedule = [&](const std::vector<std::pair<int, int>>& sections_and_slots) {
    b_.stage().clear_schedule();
    for (const auto& [section, slot] : sections_and_slots) {
      proto::Call& call = *b_.stage().add_schedule();
      call.set_section(section);
      call.set_slot(slot);
    }
    return Verdict(b_);
  };
  EXPECT_EQ(schedule({{0, 0}, {1, 0}, {0, 1}, {1, 1}}), "ok");
  EXPECT_THAT(schedule({{0, 0}, {1, 0}, {0, 0}}), HasSubstr("writes buffer 'u' on stream 0"));
  EXPECT_THAT(schedule({{0, 0}, {1, 1}}), HasSubstr("nothing before it signals"));
}

TEST_F(RuleTest, InputsAreNeverWritten) {
  proto::Instruction& update = b_.Copy(in_, in_);
  EXPECT_THAT(Verdict(b_), HasSubstr("writes buffer 'in', which holds an input"));
  *update.mutable_outputs(0) = t_.view;
  b_.BufferOf(t_).set_offset(0);
  EXPECT_THAT(Verdict(b_), HasSubstr("over buffer 'in', whose tensor must outlast the step"));
}

TEST_F(RuleTest, LastingTensorsAreLoadedAndKept) {
  const Value w = b_.Lasting("w", "[4,4]", "x");
  b_.Copy(in_, t_);
  EXPECT_EQ(Verdict(b_), "ok");
  b_.BufferOf(w).set_offset(b_.BufferOf(t_).offset());
  EXPECT_THAT(Verdict(b_), HasSubstr("writes buffer 't' over buffer 'w'"));
  b_.BufferOf(w).set_offset(0);
  EXPECT_THAT(Verdict(b_), HasSubstr("the start of a step writes buffer 'w' over buffer 'in'"));
  b_.BufferOf(w).set_offset(192);
  b_.stage().mutable_startup()->RemoveLast();
  EXPECT_THAT(Verdict(b_), HasSubstr("rank 1: start-up ends without tensor 'w'"));
  *Code(b_).Add() = b_.stage().startup(0);
  EXPECT_THAT(Verdict(b_), HasSubstr("only start-up may load"));
}

TEST_F(RuleTest, OutputsAreWrittenAndKept) {
  const Value out = b_.Output("out", "[4,4]");
  b_.BufferOf(out).set_offset(b_.BufferOf(t_).offset());
  EXPECT_THAT(Verdict(b_), HasSubstr("a step ends without tensor 'out'"));
  b_.Copy(in_, out);
  EXPECT_EQ(Verdict(b_), "ok");
  b_.Copy(in_, t_);
  EXPECT_THAT(Verdict(b_), HasSubstr("overwrote it with buffer 't'"));
}

}  // namespace
}  // namespace apcc::plan
