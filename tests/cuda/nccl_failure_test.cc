// What the NCCL transport does when something is wrong. Only the doubles can run these.
#include <atomic>
#include <cstdlib>
#include <functional>
#include <future>
#include <iostream>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/cuda/ranks.h"
#include "runtime/testing/programs.h"
#include "support/status_is.h"
#include "tests/cuda/steering.h"

namespace apcc::cuda {
namespace {

using ::absl::StatusCode;
using ::apcc::runtime::Programs;
using ::testing::AllOf;
using ::testing::HasSubstr;

template <typename Function>
Function* Hook(const char* name) {
  return FindInDouble<Function>("libnccl.so.2", name);
}

// A job that can be said to have failed.
struct Job final : runtime::Peers {
  absl::StatusOr<std::vector<std::string>> AllGather(std::string_view own) override {
    return std::vector{std::string(own), hear(own)};
  }
  absl::Status status() const override {
    return failed ? absl::UnavailableError("rank 7 died") : absl::OkStatus();
  }

  std::atomic<bool> failed = false;
  // What another process gives.
  std::function<std::string(std::string_view own)> hear = [](std::string_view) { return ""; };
};

class NcclFailureTest : public testing::Test {
 protected:
  // However a test ends, all its communicators have been destroyed or aborted.
  void TearDown() override { EXPECT_EQ(Hook<int()>("apccNcclDoubleCommunicators")(), 0); }

  // The `local` ranks run, each on its own device unless they `share` one.
  absl::StatusOr<std::vector<runtime::Rank>> Make(const std::vector<int>& local = {0, 1},
                                                  bool share = false) {
    std::vector<Placement> placements;
    placements.reserve(local.size());
    for (int rank : local) placements.push_back({programs_[rank], share ? 0 : rank});
    return CreateRanks(std::move(placements), std::ssize(programs_), job_, {.timeout = timeout_});
  }

  void AddAllReduce(int stream = 0) {
    runtime::AppendToAll(programs_, runtime::AllReduce(stream, {0, 1}, x_, stream));
  }

  // Of a new process that has `variable`.
  void ExpectRefusal(const char* variable, const char* value, const char* message) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(
        {
          setenv(variable, value, 1);
          const absl::Status status = Make().status();
          std::cerr << status;
          std::_Exit(status.ok() ? 0 : 2);
        },
        testing::ExitedWithCode(2), message);
  }

  Job job_;
  Programs programs_ = runtime::EmptyPrograms(2);
  const plan::View x_ = runtime::AddBuffer(programs_, 1);
  const plan::View y_ = runtime::AddBuffer(programs_, 1);
  absl::Duration timeout_ = absl::Minutes(1);
};

TEST_F(NcclFailureTest, RefusesAnOldLibraryAndAnEnvironmentThatCouldHang) {
  AddAllReduce();
  ExpectRefusal("APCC_DOUBLE_NCCL_VERSION", "22501", "needs NCCL 2.26.0 or later.* is 2.25.1");
  ExpectRefusal("NCCL_LAUNCH_ORDER_IMPLICIT", "0", "NCCL_LAUNCH_ORDER_IMPLICIT is set to '0'");
  ExpectRefusal("NCCL_COMM_BLOCKING", "1", "NCCL_COMM_BLOCKING is set to '1'");
  ExpectRefusal("NCCL_COMM_ID", "localhost:1", "NCCL_COMM_ID is set");
}

TEST_F(NcclFailureTest, RefusesTwoRanksOfAProcessOnOneGpu) {
  AddAllReduce();
  EXPECT_THAT(Make({0, 1}, /*share=*/true),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("0 and 1 are both on GPU 0")));
}

TEST_F(NcclFailureTest, NamesACollectiveThatItsPeersLack) {
  runtime::Append(programs_[1], runtime::AllReduce(0, {0, 1}, x_, /*stream=*/1));
  EXPECT_THAT(Make({1}), StatusIs(StatusCode::kFailedPrecondition,
                                  HasSubstr("ranks 0, 1 on stream 1, but not on rank 0")));
  runtime::Append(programs_[1], runtime::Exchange(1, x_, {{0, 0, 1}}, x_, {}));
  EXPECT_THAT(Make({1}),
              StatusIs(StatusCode::kFailedPrecondition, HasSubstr("rank 1 has messages")));
}

TEST_F(NcclFailureTest, JoiningEndsAtTheDeadline) {
  AddAllReduce();
  timeout_ = absl::Milliseconds(20);
  EXPECT_THAT(Make({0}), StatusIs(StatusCode::kDeadlineExceeded,
                                  HasSubstr("could not join ranks 0, 1 on stream 0")));
}

TEST_F(NcclFailureTest, JoiningEndsWhenTheJobFails) {
  AddAllReduce();
  job_.failed = true;
  EXPECT_THAT(Make({0}), StatusIs(StatusCode::kUnavailable, HasSubstr("rank 7 died")));
}

TEST_F(NcclFailureTest, ClosesInOrderUnlessTheJobHasFailed) {
  AddAllReduce(/*stream=*/0);
  runtime::AppendToAll(programs_, runtime::AllReduce(1, {0, 1}, y_, /*stream=*/1));
  const auto aborts = Hook<int()>("apccNcclDoubleAborts");
  for (const bool fails : {false, true}) {
    const int before = aborts();
    {
      const auto executor = runtime::Start(Make());
      for (int step = 0; step < 2; ++step) ABSL_ASSERT_OK(executor->Step());
      job_.failed = fails;
    }
    EXPECT_EQ(aborts() - before, fails ? 4 : 0);
  }
}

// Another process, for which a thread stands, has rank 0 and does not close.
TEST_F(NcclFailureTest, ClosingEndsAtTheDeadline) {
  AddAllReduce();
  Job other;
  std::promise<std::string> ids;
  std::future<std::string> heard = ids.get_future();
  other.hear = [&](std::string_view own) {
    if (!own.empty()) ids.set_value(std::string(own));
    return "";
  };
  job_.hear = [&, round = 0](std::string_view) mutable { return ++round == 2 ? heard.get() : ""; };
  auto theirs = std::async(std::launch::async,
                           [&] { return CreateRanks({{programs_[0], 0}}, 2, other, {}); });
  timeout_ = absl::Seconds(1);
  const auto aborts = Hook<int()>("apccNcclDoubleAborts");
  const int before = aborts();
  ABSL_EXPECT_OK(Make({1}));
  EXPECT_EQ(aborts() - before, 1);
  ABSL_EXPECT_OK(theirs.get());
}

TEST_F(NcclFailureTest, PollTellsOfALostConnection) {
  AddAllReduce();
  const auto executor = runtime::Start(Make());
  ABSL_ASSERT_OK(executor->Step());
  ABSL_EXPECT_OK(executor->ranks()[0].transport->Poll());
  Hook<void()>("apccNcclDoubleBreak")();
  EXPECT_THAT(executor->ranks()[0].transport->Poll(),
              StatusIs(StatusCode::kUnavailable,
                       AllOf(HasSubstr("broken on purpose"), HasSubstr("between ranks 0, 1"))));
}

// The ranks first connect, so that the deadlock is between kernels.
TEST_F(NcclFailureTest, AbortEndsKernelsOfSeveralCommunicators) {
  for (int rank : {0, 1}) {
    for (int stream : {0, 1, rank, 1 - rank}) {
      runtime::Append(programs_[rank],
                      runtime::AllReduce(stream, {0, 1}, stream ? x_ : y_, stream));
    }
  }
  EXPECT_THAT(runtime::Start(Make(), absl::Milliseconds(200))->Step(),
              StatusIs(StatusCode::kDeadlineExceeded));
}

TEST_F(NcclFailureTest, SendsDoNotBuffer) {
  for (int rank : {0, 1}) {
    const std::vector<Message> message = {{1 - rank, 0, 1}};
    runtime::Append(programs_[rank], runtime::Exchange(0, x_, message, y_, message));
    runtime::Append(programs_[rank], runtime::Exchange(1 + rank, x_, message, y_, {}));
    runtime::Append(programs_[rank], runtime::Exchange(2 - rank, x_, {}, y_, message));
  }
  EXPECT_THAT(runtime::Start(Make(), absl::Milliseconds(200))->Step(),
              StatusIs(StatusCode::kDeadlineExceeded));
}

// One rank launches its graph, and the other refuses to.
TEST_F(NcclFailureTest, AbortEndsAGraph) {
  AddAllReduce();
  runtime::AppendToAll(programs_, runtime::AllReduce(1, {0, 1}, y_, /*stream=*/1));
  const auto executor = runtime::Start(Make());
  for (int step = 0; step < 2; ++step) ABSL_ASSERT_OK(executor->Step());
  executor->ranks()[1].backend->Abort();
  EXPECT_THAT(executor->Step(), StatusIs(StatusCode::kCancelled));
}

TEST_F(NcclFailureTest, ARankThatOnlyAbortsEndsTheOthersToo) {
  AddAllReduce();
  const auto executor = runtime::Start(Make());
  executor->ranks()[1].transport->Abort();
  EXPECT_THAT(executor->Step(), StatusIs(StatusCode::kCancelled, HasSubstr("aborted")));
}

}  // namespace
}  // namespace apcc::cuda
