// The CUDA back end's streams, graphs, copies and failures, over the doubles.
#include <atomic>
#include <deque>
#include <functional>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cuda/backend/cuda_backend.h"
#include "tests/cuda/doubles/fixture.h"

namespace apcc::cuda {
namespace {

using runtime::Command;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<int64_t>;

constexpr int kStreams = 3;
// Several of the uploader's chunks.
constexpr int64_t kArenaWords = 1 << 20;

class FunctionTask final : public runtime::Task {
 public:
  explicit FunctionTask(std::function<absl::Status(CUstream)> issue) : issue_(std::move(issue)) {}

  absl::Status Issue(const runtime::Operands& /*operands*/, runtime::StreamHandle stream) override {
    ++issues;
    return issue_(static_cast<CUstream>(stream));
  }

  int issues = 0;

 private:
  std::function<absl::Status(CUstream)> issue_;
};

Words Count(int64_t from, int64_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), from);
  return words;
}

std::string_view Bytes(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

class BackendTest : public doubles::GpuTest {
 protected:
  BackendTest() { Create({}); }

  void Create(const Options& options) {
    backend_ = CreateBackend(program_, device_, options).value();
    ABSL_EXPECT_OK(backend_->FinishPreparing());
  }

  std::byte* Word(int64_t index) const { return backend_->arena() + index * sizeof(int64_t); }
  void Write(int64_t at, const Words& words) {
    ABSL_EXPECT_OK(backend_->Write(Word(at), Bytes(words), nullptr));
  }
  Words Read(int64_t at, int64_t count) const {
    Words words(count);
    ABSL_EXPECT_OK(
        backend_->Read(Word(at), {reinterpret_cast<char*>(words.data()), Bytes(words).size()}));
    return words;
  }

  // These return the command's index.
  int64_t Add(int stream, plan::Operation operation, std::function<absl::Status(CUstream)> issue) {
    instructions_.push_back({.operation = std::move(operation), .stream = stream});
    commands_.push_back({.stream = stream,
                         .task = &tasks_.emplace_back(std::move(issue)),
                         .operands = &no_operands_,
                         .instruction = &instructions_.back()});
    return std::ssize(commands_) - 1;
  }
  // Word `to` becomes twice word `from`, plus 1.
  int64_t AddKernel(int stream, int64_t to, int64_t from) {
    return Add(stream, plan::Fused(),
               [=, this](CUstream on) { return kernel_.Launch(1, on, Word(to), Word(from)); });
  }
  int64_t AddCollective(int stream, const std::atomic<bool>& peers_came) {
    return Add(stream, plan::Collective(), [&](CUstream on) {
      doubles::EnqueueWaiting(on, [&] { return [&] { return peers_came.load(); }; });
      return absl::OkStatus();
    });
  }
  void Order(int64_t earlier, int64_t later) {
    commands_[earlier].signals = true;
    commands_[later].wait_for = earlier;
  }

  void Join() {
    while (!backend_->Join(absl::Seconds(1))) {
    }
  }
  void ExpectFinished() {
    Join();
    for (int stream = 0; stream < kStreams; ++stream) {
      ABSL_EXPECT_OK(backend_->Poll(stream).status);
      EXPECT_EQ(backend_->Poll(stream).next, commands_.size());
    }
  }
  void Step() {
    backend_->Launch(commands_, /*repeat=*/true);
    ExpectFinished();
  }
  void AwaitPlace(int stream, int64_t next) {
    while (backend_->Poll(stream).next != next) {
      ASSERT_FALSE(backend_->Join(absl::Milliseconds(5)));
    }
  }

  // Words 0 to 3, each from the one before, on streams 1, 2 and 0. Returns the steps that are
  // wrong.
  int WrongStepsOfAChain(int steps, bool drops_a_wait) {
    const int64_t first = AddKernel(1, 1, 0);
    const int64_t second = AddKernel(2, 2, 1);
    if (!drops_a_wait) Order(first, second);
    Order(second, AddKernel(0, 3, 2));
    int wrong = 0;
    for (int64_t step = 0; step < steps; ++step) {
      Write(0, {step});
      Step();
      wrong += Read(3, 1) != Words{8 * step + 7};
    }
    return wrong;
  }

  const Function& kernel_ = Load({.name = "twice_plus_one",
                                  .text = R"(
extern "C" __global__ void twice_plus_one(long long* to, const long long* from) {
  *to = 2 * *from + 1;
})",
                                  .threads = 1});
  plan::RankProgram program_{.rank = 5,
                             .streams = kStreams,
                             .arena_bytes = kArenaWords * sizeof(int64_t),
                             .buffers = {{.bytes = kArenaWords * sizeof(int64_t)}}};
  std::deque<plan::Instruction> instructions_;
  std::deque<FunctionTask> tasks_;
  runtime::Operands no_operands_;
  std::vector<Command> commands_;
  std::unique_ptr<runtime::Backend> backend_;
};

class BackendWithOrWithoutGraphs : public BackendTest, public testing::WithParamInterface<bool> {
 protected:
  BackendWithOrWithoutGraphs() { Create({.graphs = GetParam()}); }
};
INSTANTIATE_TEST_SUITE_P(Graphs, BackendWithOrWithoutGraphs, testing::Bool());

TEST_P(BackendWithOrWithoutGraphs, EventsOrderStreams) {
  const int64_t before = doubles::CountersOfDevice().graph_launches;
  EXPECT_EQ(WrongStepsOfAChain(40, /*drops_a_wait=*/false), 0);
  EXPECT_EQ(doubles::CountersOfDevice().graph_launches - before, GetParam() ? 39 : 0);
}

TEST_P(BackendWithOrWithoutGraphs, ATimedLaunchTellsWhenEachTaskRan) {
  EXPECT_EQ(WrongStepsOfAChain(2, /*drops_a_wait=*/false), 0);
  const int64_t before = doubles::CountersOfDevice().graph_launches;
  ABSL_ASSERT_OK(backend_->TimeNextLaunch(commands_));
  Write(0, {5});
  Step();
  EXPECT_THAT(Read(3, 1), ElementsAre(47));
  // A later launch is a graph again, and leaves the times alone.
  Step();
  EXPECT_EQ(doubles::CountersOfDevice().graph_launches - before, GetParam() ? 1 : 0);

  const std::vector<runtime::TaskTime> times = backend_->ReadTimes().value();
  ASSERT_EQ(times.size(), 3);
  double previous = 0;
  for (const runtime::TaskTime& time : times) {
    EXPECT_GE(time.start, previous);
    EXPECT_GT(time.finish, time.start);
    previous = time.finish;
  }
}

TEST_P(BackendWithOrWithoutGraphs, ADroppedWaitShows) {
  EXPECT_GT(WrongStepsOfAChain(40, /*drops_a_wait=*/true), 1);
}

TEST_P(BackendWithOrWithoutGraphs, AStepFollowsItsWritesAndPrecedesItsReadsOnEveryStream) {
  for (int stream = 0; stream < kStreams; ++stream) AddKernel(stream, 1 + stream, 0);
  for (int64_t step = 0; step < 20; ++step) {
    Write(0, {step});
    Step();
    EXPECT_THAT(Read(1, kStreams), testing::Each(2 * step + 1));
  }
}

TEST_P(BackendWithOrWithoutGraphs, WritesAheadTakeEffectAtTheNextLaunch) {
  constexpr int64_t kBatch = kArenaWords / 2 + 3;
  std::atomic<bool> peers_came = false;
  AddCollective(1, peers_came);
  AddKernel(1, 0, 9 + kBatch);
  ASSERT_THAT(backend_->ReserveAhead((kBatch + 1) * sizeof(int64_t)),
              absl_testing::IsOkAndHolds(true));
  const auto write_batch = [&](int64_t step) {
    ABSL_EXPECT_OK(backend_->WriteAhead(Word(10), Bytes(Count(step, kBatch))));
    ABSL_EXPECT_OK(backend_->WriteAhead(Word(1), Bytes({-step})));
  };
  write_batch(0);
  for (int64_t step = 0; step < 6; ++step) {
    peers_came = false;
    backend_->Launch(commands_, /*repeat=*/true);
    write_batch(step + 1);
    EXPECT_FALSE(backend_->Join(absl::ZeroDuration()));
    peers_came = true;
    ExpectFinished();
    EXPECT_THAT(Read(0, 2), ElementsAre(2 * (step + kBatch - 1) + 1, -step));
    EXPECT_TRUE(Read(10, kBatch) == Count(step, kBatch));
  }
  EXPECT_THAT(backend_->WriteAhead(Word(2), "x"),
              StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("room")));
}

TEST_P(BackendWithOrWithoutGraphs, TellsWhichCollectiveHoldsItUp) {
  std::atomic<bool> first_came;
  std::atomic<bool> second_came;
  const int64_t before = AddKernel(0, 1, 0);
  const int64_t first = AddCollective(1, first_came);
  AddKernel(1, 2, 1);
  const int64_t second = AddCollective(1, second_came);
  Order(before, first);
  Order(second, AddKernel(0, 3, 2));
  for (int step = 0; step < 3; ++step) {
    first_came = second_came = false;
    backend_->Launch(commands_, /*repeat=*/true);
    AwaitPlace(1, first);
    first_came = true;
    AwaitPlace(1, second);
    second_came = true;
    ExpectFinished();
  }
}

TEST_P(BackendWithOrWithoutGraphs, ReportsAnErrorThatTheGpuFindsLate) {
  AddKernel(0, 1, 0);
  AddKernel(1, 2, 0);
  Step();
  doubles::FailKernel(2);
  backend_->Launch(commands_, /*repeat=*/true);
  Join();
  EXPECT_THAT(backend_->Poll(0).status,
              StatusIs(absl::StatusCode::kInternal,
                       AllOf(HasSubstr("here or in a later"), HasSubstr("ERROR_ILLEGAL_ADDRESS"))));
  EXPECT_EQ(backend_->Poll(0).next, 0);
}

TEST_P(BackendWithOrWithoutGraphs, ReportsAFaultAtItsInstruction) {
  const auto view = [](int64_t offset, const Shape& shape) {
    return plan::View{0, proto::I64, offset, shape, DenseStrides(shape)};
  };
  const plan::Instruction gather{.operation = plan::Gather{{4, {{0, 4}}}},
                                 .stream = 1,
                                 .inputs = {view(0, {1, 1, 4, 1}), view(4, {1, 1})},
                                 .outputs = {view(6, {1, 1, 1, 1})}};
  const runtime::Operands operands{{Word(0), Word(4)}, {Word(6)}};
  const std::unique_ptr<runtime::Task> task = backend_->PrepareKernel(gather).value();
  ABSL_ASSERT_OK(backend_->FinishPreparing());
  AddKernel(0, 8, 0);
  commands_.push_back(
      {.stream = 1, .task = task.get(), .operands = &operands, .instruction = &gather});
  Write(0, {10, 11, 12, 13, 2});
  Step();
  EXPECT_THAT(Read(6, 1), ElementsAre(12));
  Write(4, {77});
  backend_->Launch(commands_, /*repeat=*/true);
  Join();
  EXPECT_THAT(backend_->Poll(1).status.message(), HasSubstr("77"));
  EXPECT_EQ(backend_->Poll(1).next, 1);
}

TEST_F(BackendTest, AfterTheFirstStepTheHostOnlyLaunchesAGraph) {
  const int64_t there = AddKernel(0, 1, 0);
  Order(there, AddKernel(1, 0, 1));
  Write(0, {0});
  const int64_t earlier_launches = doubles::CountersOfDevice().graph_launches;
  Step();
  const doubles::Counters first = doubles::CountersOfDevice();
  EXPECT_EQ(first.graph_launches, earlier_launches);
  EXPECT_THAT(Read(0, 1), ElementsAre(3));
  for (int step = 0; step < 4; ++step) Step();
  const doubles::Counters last = doubles::CountersOfDevice();
  EXPECT_EQ(last.graph_launches, first.graph_launches + 4);
  // The one is the read.
  EXPECT_EQ(last.enqueued, first.enqueued + 1);
  EXPECT_EQ(last.allocations, first.allocations);
  EXPECT_EQ(last.live_objects, first.live_objects);
  EXPECT_EQ(tasks_[0].issues, 2);
  EXPECT_THAT(Read(0, 1), ElementsAre((1 << 10) - 1));
}

TEST_F(BackendTest, AListThatDoesNotRepeatIsNotCaptured) {
  AddKernel(0, 1, 0);
  Write(0, {1});
  backend_->Launch(commands_, /*repeat=*/false);
  ExpectFinished();
  commands_.clear();
  AddKernel(1, 2, 1);
  Step();
  EXPECT_THAT(Read(0, 3), ElementsAre(1, 3, 7));
  EXPECT_EQ(tasks_[0].issues, 1);
}

TEST_F(BackendTest, LoadsWriteOnTheirOwnStreamsInEveryStep) {
  constexpr int64_t kWords = kArenaWords / kStreams - 1;
  int64_t step = 0;
  for (int stream = 0; stream < kStreams; ++stream) {
    const int64_t at = kStreams + stream * kWords;
    Add(stream, plan::Load(), [&, at](CUstream on) {
      return backend_->Write(Word(at), Bytes(Count(at + step, kWords)), on);
    });
    AddKernel(stream, stream, at + kWords - 1);
  }
  for (; step < 4; ++step) {
    Step();
    EXPECT_TRUE(Read(kStreams, kStreams * kWords) == Count(kStreams + step, kStreams * kWords));
    for (int stream = 0; stream < kStreams; ++stream) {
      EXPECT_EQ(Read(stream, 1)[0], 2 * (kStreams + (stream + 1) * kWords - 1 + step) + 1);
    }
  }
}

TEST_F(BackendTest, WritesMoreThanItsChunksHold) {
  Words expected = Count(7, kArenaWords);
  Write(0, expected);
  for (int64_t i = 0; i < 1000; ++i) {
    const int64_t at = i * i % kArenaWords;
    expected[at] = -i;
    Write(at, {-i});
  }
  EXPECT_TRUE(Read(0, kArenaWords) == expected);
}

TEST_F(BackendTest, NeighbouringWritesBecomeOneCopy) {
  const int64_t before = doubles::CountersOfDevice().enqueued;
  for (int64_t i = 0; i < 100; ++i) Write(i, {i});
  EXPECT_EQ(Read(0, 100), Count(0, 100));
  EXPECT_EQ(doubles::CountersOfDevice().enqueued, before + 2);
}

TEST_F(BackendTest, AnEmptyListTakesWhatWasWrittenAhead) {
  ABSL_ASSERT_OK(backend_->ReserveAhead(sizeof(int64_t)));
  for (int64_t step = 0; step < 3; ++step) {
    ABSL_EXPECT_OK(backend_->WriteAhead(Word(0), Bytes({step})));
    Step();
    EXPECT_THAT(Read(0, 1), ElementsAre(step));
  }
}

TEST_F(BackendTest, TheNextBatchWaitsUntilThisOneHasBeenTaken) {
  CUstream first = nullptr;
  Add(0, plan::Fused(), [&](CUstream on) {
    first = on;
    return absl::OkStatus();
  });
  Step();
  ABSL_ASSERT_OK(backend_->ReserveAhead(sizeof(int64_t)));
  std::atomic<bool> released = false;
  doubles::EnqueueWaiting(first, [&] { return [&] { return released.load(); }; });
  ABSL_EXPECT_OK(backend_->WriteAhead(Word(0), Bytes({1})));
  backend_->Launch(commands_, /*repeat=*/true);
  ABSL_EXPECT_OK(backend_->WriteAhead(Word(0), Bytes({2})));
  EXPECT_FALSE(backend_->Join(absl::Milliseconds(50)));
  released = true;
  ExpectFinished();
  EXPECT_THAT(Read(0, 1), ElementsAre(1));
}

TEST_F(BackendTest, ShowsProgressAmongManyKernels) {
  std::atomic<bool> released = false;
  for (int i = 0; i < 300; ++i) AddKernel(0, 0, 0);
  AddCollective(0, released);
  instructions_.back().operation = plan::Fused();
  backend_->Launch(commands_, /*repeat=*/true);
  AwaitPlace(0, 256);
  released = true;
  ExpectFinished();
}

TEST_F(BackendTest, StopsAtATaskThatFails) {
  AddKernel(0, 1, 0);
  Add(2, plan::Fused(), [](CUstream) { return absl::DataLossError("torn"); });
  AddKernel(0, 2, 0);
  backend_->Launch(commands_, /*repeat=*/true);
  Join();
  EXPECT_THAT(backend_->Poll(2).status, StatusIs(absl::StatusCode::kDataLoss, "torn"));
  EXPECT_EQ(backend_->Poll(2).next, 1);
  EXPECT_EQ(tasks_[2].issues, 0);
}

TEST_F(BackendTest, EndsItsCaptureIfATaskFailsThere) {
  AddKernel(1, 1, 0);
  Add(2, plan::Fused(), [](CUstream on) {
    return doubles::IsCapturing(on) ? absl::DataLossError("torn") : absl::OkStatus();
  });
  backend_->Launch(commands_, /*repeat=*/true);
  Join();
  EXPECT_THAT(backend_->Poll(2).status,
              StatusIs(absl::StatusCode::kDataLoss,
                       "torn, while capturing the step; --no-cuda-graph runs without"));
  EXPECT_THAT(Read(1, 1), ElementsAre(-1));
}

// NCCL's teardown waits for the graphs that hold its work.
TEST_F(BackendTest, AbortLetsGoOfTheGraphAndIssuesNoMore) {
  const auto runs = std::make_shared<int>(0);
  Add(0, plan::Fused(), [&](CUstream on) {
    doubles::Enqueue(on, [runs] { ++*runs; });
    return absl::OkStatus();
  });
  Step();
  EXPECT_EQ(runs.use_count(), 2);
  backend_->Abort();
  EXPECT_EQ(runs.use_count(), 1);
  backend_->Launch(commands_, /*repeat=*/true);
  Join();
  EXPECT_THAT(backend_->Poll(0).status, StatusIs(absl::StatusCode::kCancelled));
  EXPECT_EQ(*runs, 1);
}

TEST_F(BackendTest, CanBeDestroyedWhileItCaptures) {
  std::atomic<bool> captures = false;
  Add(0, plan::Fused(), [&](CUstream on) {
    if (!doubles::IsCapturing(on)) return absl::OkStatus();
    captures = true;
    captures.notify_all();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return absl::OkStatus();
  });
  backend_.reset();
  const int64_t objects = doubles::CountersOfDevice().live_objects;
  Create({});
  backend_->Launch(commands_, /*repeat=*/true);
  captures.wait(false);
  backend_.reset();
  EXPECT_EQ(doubles::CountersOfDevice().live_objects, objects);
}

TEST_F(BackendTest, JoinsWithoutALimit) {
  AddKernel(0, 1, 0);
  backend_->Launch(commands_, /*repeat=*/true);
  EXPECT_TRUE(backend_->Join(absl::InfiniteDuration()));
}

TEST_F(BackendTest, SaysHowMuchMemoryARankLacks) {
  program_.arena_bytes = int64_t{100} << 30;
  EXPECT_THAT(CreateBackend(program_, device_),
              StatusIs(absl::StatusCode::kResourceExhausted,
                       AllOf(HasSubstr("rank 5 needs 100.00 GiB, but GPU 0"),
                             HasSubstr("has 7.99 GiB free"))));
}

}  // namespace
}  // namespace apcc::cuda
