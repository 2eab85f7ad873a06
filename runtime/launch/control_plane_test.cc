#include "runtime/launch/control_plane.h"

#include <poll.h>

#include <functional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/launch/diagnosis.h"
#include "runtime/launch/job.h"
#include "runtime/launch/resources.h"
#include "runtime/local_ranks.h"
#include "runtime/testing/programs.h"
#include "support/status_is.h"

namespace apcc::launch {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr auto kLate = absl::StatusCode::kDeadlineExceeded;
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr absl::Duration kShort = absl::Seconds(1);
constexpr char kToken[] = "secret";

const plan::Instruction kProduct{.operation = plan::MatMul{}, .name = "fc1"};
const plan::Instruction kSum{.operation = plan::Collective{}, .name = "gradients"};

// The ranks of a job, in this process and on its loopback interface.
class ControlPlaneTest : public testing::Test {
 protected:
  Membership MembershipOf(int64_t rank) const {
    return {{kToken, rank, std::ssize(planes_), absl::StrCat("p", rank)}, timeout_};
  }

  void Host(int size, absl::Duration timeout = absl::Minutes(1)) {
    timeout_ = timeout;
    planes_.resize(size);
    Descriptor listener = Listen(/*loopback_only=*/true, /*port=*/0).value();
    port_ = PortOf(listener);
    planes_[0] = ControlPlane::Host(MembershipOf(0), std::move(listener)).value();
  }

  void Join(int rank) {
    planes_[rank] = ControlPlane::Join(MembershipOf(rank), {kLoopback}, port_).value();
  }

  void Start(int size, absl::Duration timeout = absl::Minutes(1)) {
    Host(size, timeout);
    for (int rank = 1; rank < size; ++rank) Join(rank);
  }

  // On the ranks that are alive, side by side.
  std::vector<absl::Status> OnAll(const std::function<absl::Status(ControlPlane&)>& work) {
    std::vector<ControlPlane*> alive;
    for (const auto& plane : planes_) {
      if (plane != nullptr) alive.push_back(plane.get());
    }
    std::vector<absl::Status> statuses(alive.size());
    std::vector<std::thread> threads(alive.size());
    for (size_t i = 0; i < alive.size(); ++i) {
      threads[i] = std::thread([&, i] { statuses[i] = work(*alive[i]); });
    }
    for (std::thread& thread : threads) thread.join();
    return statuses;
  }

  // Without making progress, or finishing.
  std::vector<absl::Status> Verdicts() {
    return OnAll([](ControlPlane& plane) {
      while (plane.status().ok()) absl::SleepFor(kTick);
      return plane.Finish();
    });
  }

  // A connection to the hub that has sent `bytes`, and then says nothing.
  Descriptor Stranger(std::string_view bytes) const {
    Descriptor socket = StartConnecting(Resolve(kLoopback, port_)->front()).value();
    pollfd greeting{socket.get(), POLLIN};
    poll(&greeting, 1, -1);
    send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return socket;
  }

  absl::Duration timeout_;
  int port_ = 0;
  std::vector<std::unique_ptr<ControlPlane>> planes_;
};

absl::Status GatherRanksAndFinish(ControlPlane& plane) {
  std::vector<std::string> expected(plane.size());
  for (int rank = 0; rank < plane.size(); ++rank) expected[rank] = std::string(rank, '\0');
  EXPECT_EQ(plane.AllGather(expected[plane.rank()]).value_or(std::vector<std::string>()), expected);
  return plane.Finish();
}

TEST_F(ControlPlaneTest, ManyRanksGatherAndFinish) {
  Start(300);
  EXPECT_THAT(OnAll(GatherRanksAndFinish), Each(absl::OkStatus()));
}

TEST_F(ControlPlaneTest, LargeMessagesArriveWholeAndInOrder) {
  Start(2);
  std::string large(20 << 20, '\0');
  for (size_t i = 0; i < large.size(); i += 4099) large[i] = static_cast<char>(i);
  for (int from : {1, 0}) {
    planes_[from]->Send(1 - from, large);
    planes_[from]->Send(1 - from, "small");
    EXPECT_TRUE(planes_[1 - from]->Receive(from).value() == large);
    EXPECT_EQ(planes_[1 - from]->Receive(from).value(), "small");
  }
}

TEST_F(ControlPlaneTest, StrangersDoNoHarm) {
  Host(3);
  std::vector<Descriptor> strangers(200);
  for (Descriptor& silent : strangers) silent = Stranger("");
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), "\2" + std::string(8, '\xff'), std::string("\2\1"),
        std::string(1 << 16, '\0'), *MakeFrame(Kind::kHello, "junk"),
        *MakeFrame(Kind::kFailure, Encode(Failure{absl::InternalError("")})),
        *MakeFrame(Kind::kHello, Encode(Hello{"another token", 1, 3})),
        *MakeFrame(Kind::kHello, Encode(Hello{kToken, -1, 3}))}) {
    strangers.push_back(Stranger(bytes));
    Stranger(bytes);
  }
  Join(1);
  Join(2);
  EXPECT_THAT(OnAll(GatherRanksAndFinish), Each(absl::OkStatus()));
}

TEST_F(ControlPlaneTest, MisfitsAreToldWhyAndDoNoHarm) {
  Host(3);
  Join(1);
  const auto refusal = [&](const Hello& hello, absl::Duration timeout) {
    return ControlPlane::Join({hello, timeout}, {kLoopback}, port_).status();
  };
  EXPECT_THAT(refusal({kToken, 1, 3}, timeout_), StatusIs(kInvalid, HasSubstr("p1 is rank 1")));
  EXPECT_THAT(refusal({kToken, 2, 4}, timeout_), StatusIs(kInvalid, HasSubstr("size 4")));
  EXPECT_THAT(refusal({"other", 2, 3}, kShort), StatusIs(kLate, HasSubstr("Another job")));
  Join(2);
  EXPECT_THAT(OnAll(GatherRanksAndFinish), Each(absl::OkStatus()));
}

TEST_F(ControlPlaneTest, ARankJoinsOnceThroughSeveralAddresses) {
  Host(2);
  planes_[1] = ControlPlane::Join(MembershipOf(1), {kLoopback, kLoopback}, port_).value();
  EXPECT_THAT(OnAll(GatherRanksAndFinish), Each(absl::OkStatus()));
}

TEST_F(ControlPlaneTest, NamesRanksThatNeverArrive) {
  Host(5, kShort);
  Join(3);
  EXPECT_THAT(Verdicts(), Each(StatusIs(kLate, HasSubstr("ranks 1-2, 4 of 5 did not reach"))));
}

TEST_F(ControlPlaneTest, NamesADeadRankBeforeTheFailuresThatItCauses) {
  Start(3);
  planes_[2]->Report({"in step", 5, &kProduct});
  for (int rank : {0, 1}) planes_[rank]->Report({"in step", 5, &kSum, /*waits=*/true});
  absl::SleepFor(kShort);
  planes_[1]->FailHere(absl::UnavailableError("connection reset"));
  planes_[2].reset();
  EXPECT_THAT(Verdicts(), Each(absl::AbortedError(
                              "rank 2 (p2) died; it was last seen in step 5, at matmul 'fc1'; "
                              "ranks 0-1 wait in step 5, at all_reduce 'gradients'")));
}

TEST_F(ControlPlaneTest, NamesADeadHub) {
  Start(3);
  planes_[0].reset();
  EXPECT_THAT(OnAll([](ControlPlane& plane) { return plane.Receive(0).status(); }),
              Each(StatusIs(absl::StatusCode::kAborted, HasSubstr("rank 0 (p0) died"))));
}

TEST_F(ControlPlaneTest, NamesASilentRankWhileOthersGetOn) {
  Host(3, kShort);
  Join(1);
  const Descriptor silent = Stranger(*MakeFrame(Kind::kHello, Encode(Hello{kToken, 2, 3, "p2"})));
  planes_[1]->Report({.activity = "compiling", .is_timed = false});
  EXPECT_THAT(Verdicts(), Each(StatusIs(kLate, HasSubstr("rank 2 (p2) stalled"))));
}

TEST_F(ControlPlaneTest, NamesTheRankThatIsStuck) {
  Start(4, kShort);
  for (int rank : {1, 2, 3}) planes_[rank]->Report({"in step", 7, &kSum, /*waits=*/true});
  planes_[0]->Report({"in step", 7, &kProduct});
  EXPECT_THAT(Verdicts(),
              Each(StatusIs(kLate, HasSubstr("rank 0 is stalled in step 7, at matmul 'fc1'; ranks "
                                             "1-3 wait in step 7, at all_reduce 'gradients'"))));
}

TEST_F(ControlPlaneTest, AWaitIsNoStallWhileAnotherRankGetsOn) {
  Start(2, kShort);
  for (int i = 0; i < 30; ++i) {
    planes_[1]->Report({"working"});
    absl::SleepFor(kShort / 20);
  }
  EXPECT_THAT(OnAll(GatherRanksAndFinish), Each(absl::OkStatus()));
}

TEST_F(ControlPlaneTest, AnExecutorTellsWhereItWaitsAndEndsWithTheJob) {
  Start(2, kShort);
  planes_[1]->Report({"reading"});
  // The second program never meets the first, as if its rank were elsewhere.
  runtime::Programs programs = runtime::EmptyPrograms(2);
  plan::Instruction sum = runtime::AllReduce(0, {0, 1}, runtime::AddBuffer(programs, 1));
  sum.name = "lonely";
  runtime::Append(programs[0], sum);
  const auto executor =
      runtime::Executor::Create(runtime::CreateLocalRanks(programs, {}).value(), runtime::NoLoads,
                                absl::Hours(1), planes_[0].get());
  ABSL_ASSERT_OK(executor);
  EXPECT_THAT((*executor)->Step(),
              StatusIs(kLate, HasSubstr("rank 1 is stalled reading; rank 0 waits in step 0, at "
                                        "all_reduce 'lonely'")));
}

TEST_F(ControlPlaneTest, AFailureReachesRanksThatHaveFinished) {
  Start(3);
  const std::vector<absl::Status> verdicts = OnAll([](ControlPlane& plane) {
    if (plane.rank() == 1) plane.FailHere(absl::NotFoundError("no file"));
    return plane.Finish();
  });
  EXPECT_THAT(verdicts, Each(absl::NotFoundError("rank 1 (p1): no file")));
}

TEST_F(ControlPlaneTest, DisagreementNamesTheOddRankAndTheFirstFact) {
  Start(4);
  OnAll([](ControlPlane& plane) {
    const std::string odd = plane.rank() == 2 ? "7" : "0";
    return Job{{}, plane}.Agree({{"the plan", "same"}, {"the seed", odd}, {"the steps", odd}});
  });
  EXPECT_THAT(Verdicts(),
              Each(absl::InvalidArgumentError(
                  "the ranks disagree on the seed: rank 2 has 7; ranks 0-1, 3 have 0")));
}

TEST_F(ControlPlaneTest, RanksLearnWhoSharesTheirKey) {
  Start(5);
  std::vector<std::vector<int64_t>> sharers(5);
  OnAll([&](ControlPlane& plane) {
    sharers[plane.rank()] = Job{{}, plane}.RanksSharing(absl::StrCat(plane.rank() % 3)).value();
    return absl::OkStatus();
  });
  EXPECT_THAT(sharers, ElementsAre(ElementsAre(0, 3), ElementsAre(1, 4), ElementsAre(2),
                                   ElementsAre(0, 3), ElementsAre(1, 4)));
}

TEST_F(ControlPlaneTest, TheMemoryOfAHostsRanksIsSummed) {
  Start(3);
  OnAll([](ControlPlane& plane) {
    return CheckHostMemory({{}, plane}, [](int64_t rank) { return (rank + 1) << 50; });
  });
  EXPECT_THAT(Verdicts(), Each(StatusIs(absl::StatusCode::kResourceExhausted,
                                        HasSubstr("ranks 0-2: it needs 6291456.00 GiB"))));
}

TEST_F(ControlPlaneTest, AHostsRanksShareItsCores) {
  Start(2);
  OnAll([](ControlPlane& plane) {
    EXPECT_EQ(ShareCores({{}, plane}).value_or(0), std::max(1, cpu::AvailableCores() / 2));
    return absl::OkStatus();
  });
}

TEST(DiagnosisTest, ListsOfRanksStayShort) {
  std::vector<int64_t> even;
  for (int64_t rank = 0; rank < 4000; rank += 2) even.push_back(rank);
  EXPECT_EQ(RankList(even), "ranks 0, 2, 4, 6, 8, 10, 12, 14, and more");
}

}  // namespace
}  // namespace apcc::launch
