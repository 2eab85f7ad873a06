#include "runtime/executor.h"

#include <optional>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/local_ranks.h"
#include "runtime/testing/allocations.h"
#include "runtime/testing/programs.h"
#include "support/status_is.h"

namespace apcc::runtime {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

// Two ranks double x, all-reduce that on the second stream, and add x: 5x. Returns how many steps
// gave something else.
int CountWrongSteps(std::optional<int> omitted_wait) {
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 1);
  const plan::View doubled = AddBuffer(programs, 1);
  const plan::View y = AddBuffer(programs, 1);
  AppendToAll(programs, Signalling(0, Add(x, x, doubled)));
  if (omitted_wait != 0) AppendToAll(programs, WaitFor(0, /*stream=*/1));
  AppendToAll(programs, Signalling(1, AllReduce(0, {0, 1}, doubled, /*stream=*/1)));
  if (omitted_wait != 1) AppendToAll(programs, WaitFor(1, /*stream=*/0));
  AppendToAll(programs, Add(doubled, x, y));

  const auto executor = Start(CreateLocalRanks(programs, {.stream_delay_seed = 7}));
  int wrong = 0;
  for (int step = 1; step <= 300; ++step) {
    for (const Rank& rank : executor->ranks()) WriteValues(rank, x, {1.0 * step});
    ABSL_EXPECT_OK(executor->Step());
    for (const Rank& rank : executor->ranks()) wrong += ReadValues(rank, y)[0] != 5 * step ? 1 : 0;
  }
  return wrong;
}

TEST(ExecutorTest, WaitsOrderDelayedStreams) { EXPECT_EQ(CountWrongSteps(std::nullopt), 0); }

TEST(ExecutorTest, NothingButWaitsOrdersStreams) {
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "it races on purpose";
#endif
  EXPECT_GT(CountWrongSteps(0), 0);
  EXPECT_GT(CountWrongSteps(1), 0);
}

TEST(ExecutorTest, StartUpRunsOnceAndEndsBeforeTheFirstStep) {
  Programs programs = EmptyPrograms(1);
  const plan::View counted = AddBuffer(programs, 3, proto::I64);
  const plan::View copy = AddBuffer(programs, 3, proto::I64);
  programs[0].startup = {{plan::Iota{{{5, 3}}}, /*stream=*/1, {}, {counted}}};
  Append(programs[0], Exchange(0, counted, {{0, 0, 3}}, copy, {{0, 0, 3}}));
  const auto executor = Start(CreateLocalRanks(programs, {.stream_delay_seed = 1}));
  const Rank& rank = executor->ranks()[0];
  EXPECT_THAT(ReadValues(rank, counted), ElementsAre(5, 6, 7));
  WriteValues(rank, counted, {1, 2, 3});
  ABSL_ASSERT_OK(executor->Step());
  EXPECT_THAT(ReadValues(rank, copy), ElementsAre(1, 2, 3));
}

TEST(ExecutorTest, CallsUseTheirSlotOfEachBuffer) {
  Programs programs = EmptyPrograms(1);
  const plan::View x = AddBuffer(programs, 1, proto::F32, /*slots=*/2);
  const plan::View total = AddBuffer(programs, 1);
  Append(programs[0], Add(total, x, total));
  programs[0].schedule = {{.slot = 0}, {.slot = 1}, {.slot = 3}};
  const auto executor = Start(CreateLocalRanks(programs, {}));
  const Rank& rank = executor->ranks()[0];
  WriteValues(rank, x, {1}, /*slot=*/0);
  WriteValues(rank, x, {10}, /*slot=*/1);
  ABSL_ASSERT_OK(executor->Step());
  EXPECT_THAT(ReadValues(rank, total), ElementsAre(21));
}

TEST(ExecutorTest, AWaitMeansTheLatestEarlierSignalOfItsSlot) {
  Programs programs = EmptyPrograms(1);
  const plan::View x = AddBuffer(programs, 1);
  programs[0].sections = {{"forward", {Signalling(0, Add(x, x, x))}},
                          {"backward", {WaitFor(0, /*stream=*/1)}}};
  programs[0].schedule = {{.section = 1, .slot = 0}, {.section = 0, .slot = 0},
                          {.section = 0, .slot = 1}, {.section = 1, .slot = 0},
                          {.section = 0, .slot = 0}, {.section = 1, .slot = 1},
                          {.section = 1, .slot = 0}};
  const auto ranks = CreateLocalRanks(programs, {});
  ABSL_ASSERT_OK(ranks);
  const auto list = CommandList::ForStep(ranks->front(), NoLoads);
  ABSL_ASSERT_OK(list);
  std::vector<int64_t> waits;
  for (const Command& command : list->commands()) waits.push_back(command.wait_for.value_or(-1));
  EXPECT_THAT(waits, ElementsAre(-1, -1, -1, 1, -1, 2, 4));
  EXPECT_EQ(list->commands()[1].task, list->commands()[2].task);
}

TEST(ExecutorTest, ThreadedKernelsRunOnSeveralStreams) {
  constexpr int64_t kCount = 1 << 18;
  Programs programs = EmptyPrograms(1);
  const std::vector<plan::View> views = {AddBuffer(programs, kCount), AddBuffer(programs, kCount)};
  for (int i = 0; i < 20; ++i) {
    const plan::View& x = views[i % 2];
    Append(programs[0], Add(x, x, x, /*stream=*/i % 2));
  }
  const auto executor = Start(CreateLocalRanks(programs, {.threads = 3}));
  const Rank& rank = executor->ranks()[0];
  WriteValues(rank, views[0], Values(kCount, 1));
  WriteValues(rank, views[1], Values(kCount, 3));
  ABSL_ASSERT_OK(executor->Step());
  EXPECT_THAT(ReadValues(rank, views[0]), Each(1024));
  EXPECT_THAT(ReadValues(rank, views[1]), Each(3072));
}

TEST(ExecutorTest, PoisonIsNanInEveryFloatType) {
  Programs programs = EmptyPrograms(1);
  std::vector<plan::View> views;
  for (ElementType type : {proto::F16, proto::BF16, proto::F32, proto::F64}) {
    views.push_back(AddBuffer(programs, 32, type));
  }
  const auto executor = Start(CreateLocalRanks(programs, {.poison_memory = true}));
  for (const plan::View& view : views) {
    EXPECT_THAT(ReadValues(executor->ranks()[0], view), Each(IsNan()));
  }
}

TEST(ExecutorTest, OneRanksFailureEndsTheStepOnAll) {
  Programs programs = EmptyPrograms(3);
  const plan::View table = AddBuffer(programs, 4);
  const plan::View index = AddBuffer(programs, 1, proto::I32);
  const plan::View picked = AddBuffer(programs, 1);
  const auto shaped = [](plan::View view, const Shape& shape) {
    view.shape = shape;
    view.strides = DenseStrides(shape);
    return view;
  };
  AppendToAll(programs, {.operation = plan::Gather{{4, {{0, 4}}}},
                         .inputs = {shaped(table, {1, 1, 4, 1}), shaped(index, {1, 1})},
                         .outputs = {shaped(picked, {1, 1, 1, 1})},
                         .signal = 0,
                         .name = "embed",
                         .module = "model.wte"});
  AppendToAll(programs, WaitFor(0, /*stream=*/1));
  AppendToAll(programs, Signalling(1, AllReduce(0, {0, 1, 2}, picked, /*stream=*/1)));
  AppendToAll(programs, WaitFor(1, /*stream=*/0));
  const auto executor = Start(CreateLocalRanks(programs, {}));
  ABSL_ASSERT_OK(executor->Step());

  WriteValues(executor->ranks()[2], index, {4});
  EXPECT_THAT(executor->Step(),
              StatusIs(absl::StatusCode::kOutOfRange,
                       HasSubstr("rank 2, gather 'embed' in module 'model.wte': index 4")));
  EXPECT_THAT(executor->Step(),
              StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("an earlier step failed")));
}

TEST(ExecutorTest, AStallNamesWhereEachRankIs) {
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 1);
  for (int rank : {0, 1}) {
    plan::Instruction sum = AllReduce(/*channel=*/rank, {0, 1}, x);
    sum.name = rank == 0 ? "first" : "second";
    Append(programs[rank], sum);
  }
  EXPECT_THAT(Start(CreateLocalRanks(programs, {}), absl::Milliseconds(100))->Step(),
              StatusIs(absl::StatusCode::kDeadlineExceeded,
                       AllOf(HasSubstr("rank 0 is at all_reduce 'first'"),
                             HasSubstr("rank 1 is at all_reduce 'second'"))));
}

TEST(ExecutorTest, AStepAllocatesNothing) {
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 1 << 17);
  const plan::View y = AddBuffer(programs, 2);
  const std::vector<Message> blocks = {{0, 0, 1}, {1, 1, 1}};
  AppendToAll(programs, Signalling(0, Add(x, x, x)));
  AppendToAll(programs, WaitFor(0, /*stream=*/1));
  AppendToAll(programs, Signalling(1, AllReduce(0, {0, 1}, x, /*stream=*/1)));
  AppendToAll(programs, WaitFor(1, /*stream=*/0));
  const auto collective = [&](proto::CollectiveKind kind) {
    return plan::Collective{.kind = kind,
                            .channel = kind,
                            .group = {0, 1},
                            .moves = {{.sends = blocks, .receives = blocks}}};
  };
  AppendToAll(programs, {collective(proto::ALL_GATHER), 0, {Part(x, 0, 1)}, {y}});
  AppendToAll(programs, {collective(proto::REDUCE_SCATTER), 0, {y}, {Part(x, 0, 1)}});
  AppendToAll(programs, {collective(proto::BROADCAST), 0, {y}, {y}});
  AppendToAll(programs, {collective(proto::SEND_RECV), 0, {Part(x, 0, 2)}, {y}});
  const int64_t at_start = AllocationCount();
  const auto executor = Start(CreateLocalRanks(programs, {.threads = 2}));
  const int64_t before = AllocationCount();
  ASSERT_GT(before, at_start);
  for (int step = 0; step < 3; ++step) ASSERT_TRUE(executor->Step().ok());
  EXPECT_EQ(AllocationCount(), before);
}

}  // namespace
}  // namespace apcc::runtime
