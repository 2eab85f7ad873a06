#include "passes/pipeline/schedule.h"

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "passes/pipeline/table.h"

namespace apcc::pipeline {
namespace {

using Kind = proto::Pipeline::Schedule;
constexpr Kind kGpipe = proto::Pipeline::GPIPE;
constexpr Kind k1f1b = proto::Pipeline::ONE_F_ONE_B;
constexpr Kind kInterleaved = proto::Pipeline::INTERLEAVED;
constexpr Kind kZeroBubble = proto::Pipeline::ZERO_BUBBLE;
constexpr Kind kKinds[] = {kGpipe, k1f1b, kInterleaved, kZeroBubble};

void Connect(Problem& problem, int from, int to) {
  problem.transfers.push_back({Work::kForward, from, to});
  if (problem.trains) problem.transfers.push_back({Work::kBackward, to, from});
}

Problem Chain(const std::vector<int>& workers, int microbatches, bool trains = true) {
  Problem problem{.microbatches = microbatches, .trains = trains};
  for (const int worker : workers) problem.chunks.push_back({.worker = worker});
  for (int chunk = 1; chunk < std::ssize(workers); ++chunk) Connect(problem, chunk - 1, chunk);
  return problem;
}

Problem RoundRobin(int workers, int laps, int microbatches, bool trains = true) {
  std::vector<int> order(workers * laps);
  for (int chunk = 0; chunk < std::ssize(order); ++chunk) order[chunk] = chunk % workers;
  return Chain(order, microbatches, trains);
}

std::vector<Call> Calls(const Problem& problem, Kind kind) {
  proto::Pipeline settings;
  settings.set_schedule(kind);
  return Schedule(problem, settings).value();
}

std::vector<std::string> Rows(const Problem& problem, const std::vector<Call>& calls) {
  std::vector<std::string> rows(ChunksByWorker(problem).size());
  for (const Call& call : calls) {
    if (call.is_transfer) continue;
    std::string& row = rows[problem.chunks[call.index].worker];
    absl::StrAppend(&row, row.empty() ? "" : " ",
                    EntryText(problem, {call.work, call.index, call.microbatch}));
  }
  return rows;
}

// Runs calls as ranks do, on a compute stream and a transfer stream each. A transfer needs the
// streams of both sides at once.
class Ranks {
 public:
  struct Costs {
    // Of a micro-batch in all chunks of a worker. `backward` includes `weight`.
    double forward = 1;
    double backward = 2;
    double weight = 1;
    double transfer = 0;
    // If false, a transfer has a stream to itself.
    bool share_stream = true;
  };

  Ranks(const Problem& problem, const std::vector<Call>& calls, Costs costs)
      : problem_(problem), costs_(costs), chunks_(ChunksByWorker(problem)) {
    for (const Call& call : calls) {
      splits_ |= call.work == Work::kWeightGradient;
      for (const int stream : StreamsOf(call)) streams_[stream].calls.push_back(call);
    }
  }

  // The step's time, unless it deadlocks.
  std::optional<double> Run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (auto& [number, stream] : streams_) {
        while (stream.Head() && TryToRun(*stream.Head())) moved = true;
      }
    }
    double time = 0;
    for (const auto& [number, stream] : streams_) {
      if (stream.Head()) return std::nullopt;
      time = std::max(time, stream.time);
    }
    return time;
  }

 private:
  struct Stream {
    const Call* Head() const { return next < calls.size() ? &calls[next] : nullptr; }

    std::vector<Call> calls;
    size_t next = 0;
    double time = 0;
  };

  static std::tuple<bool, int, Work, int> Key(const Call& call) {
    return {call.is_transfer, call.index, call.work, call.microbatch};
  }

  std::vector<int> StreamsOf(const Call& call) const {
    if (!call.is_transfer) return {2 * problem_.chunks[call.index].worker};
    if (!costs_.share_stream) return {-1 - call.index};
    const int own = problem_.overlaps ? 1 : 0;
    const int from = 2 * problem_.chunks[problem_.transfers[call.index].from].worker + own;
    const int to = 2 * problem_.chunks[problem_.transfers[call.index].to].worker + own;
    return from == to ? std::vector{from} : std::vector{from, to};
  }

  std::vector<Call> Needs(const Call& call) const {
    const int m = call.microbatch;
    if (call.is_transfer) return {{false, problem_.transfers[call.index].from, call.work, m}};
    std::vector<Call> needs;
    if (call.work == Work::kBackward) needs.push_back({false, call.index, Work::kForward, m});
    if (call.work == Work::kWeightGradient)
      needs.push_back({false, call.index, Work::kBackward, m});
    for (int i = 0; i < std::ssize(problem_.transfers); ++i) {
      if (problem_.transfers[i].to == call.index && problem_.transfers[i].work == call.work) {
        needs.push_back({true, i, call.work, m});
      }
    }
    return needs;
  }

  double Cost(const Call& call) const {
    if (call.is_transfer) return costs_.transfer;
    const double costs[] = {costs_.forward, costs_.backward - (splits_ ? costs_.weight : 0),
                            costs_.weight};
    return costs[static_cast<int>(call.work)] / chunks_[problem_.chunks[call.index].worker].size();
  }

  bool TryToRun(const Call& call) {
    double start = 0;
    for (const Call& need : Needs(call)) {
      if (!ends_.contains(Key(need))) return false;
      start = std::max(start, ends_[Key(need)]);
    }
    for (const int number : StreamsOf(call)) {
      const Stream& stream = streams_[number];
      if (Key(*stream.Head()) != Key(call)) return false;
      start = std::max(start, stream.time);
    }
    ends_[Key(call)] = start + Cost(call);
    for (const int number : StreamsOf(call)) {
      ++streams_[number].next;
      streams_[number].time = start + Cost(call);
    }
    return true;
  }

  const Problem& problem_;
  const Costs costs_;
  const std::vector<std::vector<int>> chunks_;
  bool splits_ = false;
  std::map<int, Stream> streams_;
  std::map<std::tuple<bool, int, Work, int>, double> ends_;
};

double StepTime(const Problem& problem, Kind kind, Ranks::Costs costs = {}) {
  return Ranks(problem, Calls(problem, kind), costs).Run().value();
}

// The most micro-batches that lie between two calls at once.
int MostBetween(const std::vector<Call>& calls, const Call& first, const Call& last) {
  const auto is = [](const Call& a, const Call& b) {
    return a.is_transfer == b.is_transfer && a.index == b.index && a.work == b.work;
  };
  int held = 0;
  int most = 0;
  for (const Call& call : calls) {
    held += static_cast<int>(is(call, first)) - static_cast<int>(is(call, last));
    most = std::max(most, held);
  }
  return most;
}

// What decides the copies of each kind of buffer.
std::vector<int> Slots(const Problem& problem, Kind kind) {
  const std::vector<Call> calls = Calls(problem, kind);
  std::vector<int> slots;
  for (int chunk = 0; problem.trains && chunk < std::ssize(problem.chunks); ++chunk) {
    slots.push_back(MostBetween(calls, {false, chunk}, {false, chunk, Work::kBackward}));
  }
  for (int i = 0; i < std::ssize(problem.transfers); ++i) {
    const auto [work, from, to] = problem.transfers[i];
    slots.push_back(MostBetween(calls, {true, i, work}, {false, to, work}));
    if (problem.trains) {
      slots.push_back(MostBetween(calls, {true, i, work}, {false, to, Work::kBackward}));
    }
  }
  return slots;
}

using Texts = std::vector<std::string>;

TEST(ScheduleTest, TablesAreThoseOfThePapers) {
  const Problem plain = RoundRobin(3, 1, 4);
  EXPECT_EQ(Rows(plain, Calls(plain, kGpipe)), Texts(3, "F0 F1 F2 F3 B0 B1 B2 B3"));
  EXPECT_EQ(
      Rows(plain, Calls(plain, k1f1b)),
      (Texts{"F0 F1 F2 B0 F3 B1 B2 B3", "F0 F1 B0 F2 B1 F3 B2 B3", "F0 B0 F1 B1 F2 B2 F3 B3"}));
  EXPECT_EQ(Rows(plain, Calls(plain, kZeroBubble)),
            (Texts{"F0 F1 F2 B0 W0 F3 B1 W1 B2 W2 B3 W3", "F0 F1 B0 F2 B1 W0 F3 B2 W1 B3 W2 W3",
                   "F0 B0 F1 B1 F2 B2 W0 F3 B3 W1 W2 W3"}));
  const Problem laps = RoundRobin(2, 2, 4);
  EXPECT_EQ(
      Rows(laps, Calls(laps, kInterleaved)),
      (Texts{"F0.0 F1.0 F0.1 F1.1 F2.0 B0.1 F3.0 B1.1 F2.1 B0.0 F3.1 B1.0 B2.1 B3.1 B2.0 B3.0",
             "F0.0 F1.0 F0.1 B0.1 F1.1 B1.1 F2.0 B0.0 F3.0 B1.0 F2.1 B2.1 F3.1 B3.1 B2.0 B3.0"}));
}

TEST(ScheduleTest, OneWorkerHoldsOneMicrobatch) {
  const Problem one = Chain({0}, 3);
  const Problem two = Chain({0, 0}, 2);
  for (const Kind kind : {kGpipe, k1f1b, kInterleaved}) {
    EXPECT_EQ(Rows(one, Calls(one, kind)), Texts{"F0 B0 F1 B1 F2 B2"});
    EXPECT_EQ(Rows(two, Calls(two, kind)), Texts{"F0.0 F0.1 B0.1 B0.0 F1.0 F1.1 B1.1 B1.0"});
  }
  EXPECT_EQ(Rows(one, Calls(one, kZeroBubble)), Texts{"F0 B0 W0 F1 B1 W1 F2 B2 W2"});
}

TEST(ScheduleTest, BubblesAreThoseOfTheFormulasForAnyNumberOfMicrobatches) {
  for (const int p : {2, 3, 4, 7}) {
    for (const int v : {1, 2, 3}) {
      for (int m = v == 1 ? 1 : p; m <= 3 * p + 1; ++m) {
        SCOPED_TRACE(absl::StrCat(p, " workers, ", v, " laps, ", m, " micro-batches"));
        const double fill = (p - 1.0) / v;
        for (const Kind kind : {kGpipe, k1f1b, kInterleaved}) {
          EXPECT_NEAR(StepTime(RoundRobin(p, v, m), kind), 3 * (m + fill), 1e-9) << kind;
          EXPECT_NEAR(StepTime(RoundRobin(p, v, m, false), kind), m + fill, 1e-9) << kind;
        }
        if (m >= p) EXPECT_NEAR(StepTime(RoundRobin(p, v, m), kZeroBubble), 3 * m + fill, 1e-9);
      }
    }
  }
}

TEST(ScheduleTest, ChunksInAnyOrderKeepEveryWorkerBusyInTheSteadyState) {
  for (const std::vector<int>& order : std::vector<std::vector<int>>{
           {0, 1, 0}, {0, 1, 2, 1, 0}, {0, 1, 2, 2, 1, 0}, {0, 1, 2, 1}, {0, 0, 1, 2, 1, 3, 0}}) {
    for (const Kind kind : kKinds) {
      EXPECT_NEAR(StepTime(Chain(order, 60), kind) - StepTime(Chain(order, 30), kind), 90, 1e-9);
    }
    EXPECT_EQ(Slots(Chain(order, 30), k1f1b), Slots(Chain(order, 60), k1f1b));
    EXPECT_EQ(Slots(Chain(order, 30, false), k1f1b), Slots(Chain(order, 60, false), k1f1b));
  }
}

TEST(ScheduleTest, BuffersDoNotGrowWithMicrobatches) {
  for (const Kind kind : {k1f1b, kZeroBubble}) {
    EXPECT_EQ(Slots(RoundRobin(4, 1, 8), kind), Slots(RoundRobin(4, 1, 64), kind));
    EXPECT_EQ(Slots(RoundRobin(2, 1, 8), kind), Slots(RoundRobin(2, 1, 64), kind));
  }
  EXPECT_EQ(Slots(RoundRobin(4, 1, 8, false), k1f1b), Slots(RoundRobin(4, 1, 64, false), k1f1b));
  EXPECT_EQ(Slots(RoundRobin(4, 2, 16), kInterleaved), Slots(RoundRobin(4, 2, 64), kInterleaved));
}

TEST(ScheduleTest, AFrozenFirstStageDoesNotRunAhead) {
  Problem frozen = Chain({0, 1, 2}, 32);
  std::erase_if(frozen.transfers, [](const Transfer& transfer) { return transfer.to == 0; });
  EXPECT_LE(std::ranges::max(Slots(frozen, k1f1b)), 3);
}

TEST(ScheduleTest, SlowTransfersHideBehindCompute) {
  const Ranks::Costs slow = {.transfer = 0.1};
  const auto growth = [&](int laps, Kind kind) {
    return StepTime(RoundRobin(4, laps, 64), kind, slow) -
           StepTime(RoundRobin(4, laps, 32), kind, slow);
  };
  EXPECT_NEAR(growth(1, kGpipe), 32 * 3, 1e-9);
  // 1F1B has no slack: a micro-batch's round trip holds the next one back.
  Ranks::Costs apart = slow;
  apart.share_stream = false;
  const double least =
      StepTime(RoundRobin(4, 1, 64), k1f1b, apart) - StepTime(RoundRobin(4, 1, 32), k1f1b, apart);
  EXPECT_NEAR(growth(1, k1f1b), least, 1e-9);
  EXPECT_NEAR(growth(2, kInterleaved), 32 * 3, 1e-9);
}

TEST(ScheduleTest, TransfersOnTheComputeStreamAddOnlyTheirOwnTime) {
  for (const int p : {2, 3, 4, 8}) {
    for (const int v : {1, 2, 3}) {
      for (const double backward : {1.7, 2.0, 3.0}) {
        for (const Kind kind : kKinds) {
          SCOPED_TRACE(absl::StrCat(p, " workers, ", v, " laps, ", backward, ", schedule ", kind));
          const int m = 4 * p;
          Problem problem = RoundRobin(p, v, m);
          problem.overlaps = false;
          const double plain = (1 + backward) * (m + (p - 1.0) / v);
          EXPECT_LE(StepTime(problem, kind, {.backward = backward}), plain + 1e-9);
          // A chunk sends twice and receives twice. A ring of odd length needs two more rounds.
          const int rounds = v > 1 && p % 2 == 1 ? 6 : 4;
          EXPECT_LE(StepTime(problem, kind, {.backward = backward, .transfer = 0.01}),
                    plain + rounds * 0.01 * (m * v + p) + 1e-9);
        }
      }
    }
  }
}

TEST(ScheduleTest, ZeroBubbleDefersOnlyWhatFitsTheHungriestWorker) {
  const auto deferred = [](int64_t kept_for_weights) {
    Problem problem = RoundRobin(4, 1, 16);
    for (int i = 0; i < 4; ++i) problem.chunks[i] = {i, 6, i == 0 ? 0 : kept_for_weights, 4};
    const std::vector<Call> calls = Calls(problem, kZeroBubble);
    std::vector<int> most;
    most.reserve(4);
    for (int i = 0; i < 4; ++i) {
      most.push_back(
          MostBetween(calls, {false, i, Work::kBackward}, {false, i, Work::kWeightGradient}));
    }
    return most;
  };
  // Worker 0 holds 40 bytes. Worker k, with n waiting, holds 10 (4 - k) + 4 (n - 1) + n * kept.
  EXPECT_EQ(deferred(2), (std::vector{1, 2, 3, 4}));
  EXPECT_EQ(deferred(6), (std::vector{1, 1, 2, 3}));
  EXPECT_EQ(deferred(10), (std::vector{1, 1, 1, 2}));
}

Problem RandomProblem(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const int microbatches = 1 + below(12);
  const bool trains = below(4) > 0;
  std::vector<int> order = {0};
  for (int more = below(8); more > 0; --more) order.push_back(below(std::ranges::max(order) + 2));
  Problem problem = below(2) == 0 ? Chain(order, microbatches, trains)
                                  : RoundRobin(1 + below(5), 1 + below(3), microbatches, trains);
  for (int to = 0; to < std::ssize(problem.chunks); ++to) {
    problem.chunks[to] = {problem.chunks[to].worker, below(9), below(9), below(9)};
    if (to > 1 && below(3) == 0) Connect(problem, below(to - 1), to);
  }
  return problem;
}

TEST(ScheduleTest, UnbufferedTransfersOnOneStreamNeverDeadlockAndAddNoBubble) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Problem problem = RandomProblem(random);
    problem.overlaps = round % 3 > 0;
    for (const Kind kind : kKinds) {
      SCOPED_TRACE(absl::StrCat("round ", round, ", schedule ", kind));
      const std::vector<Call> calls = Calls(problem, kind);
      std::map<std::tuple<bool, int, Work>, int> made;
      for (const Call& call : calls) {
        ASSERT_EQ(call.microbatch, (made[{call.is_transfer, call.index, call.work}]++));
      }
      const int works = !problem.trains ? 1 : kind == kZeroBubble ? 3 : 2;
      ASSERT_EQ(calls.size(),
                (works * problem.chunks.size() + problem.transfers.size()) * problem.microbatches);

      const std::optional<double> shared = Ranks(problem, calls, {}).Run();
      ASSERT_TRUE(shared);
      if (!problem.overlaps) continue;
      EXPECT_NEAR(*shared, Ranks(problem, calls, {.share_stream = false}).Run().value(), 1e-9);
    }
  }
}

absl::StatusOr<std::vector<Call>> FromTable(const Problem& problem, const Texts& rows) {
  proto::Pipeline settings;
  for (const std::string& row : rows) settings.add_table(row);
  return Schedule(problem, settings);
}

TEST(ScheduleTest, FollowsAJobsTable) {
  const Problem problem = Chain({0, 1, 0}, 2);
  const Texts rows = {"F1.0 F0.0 F0.1 F1.1 B1.1 B0.1 W0.1 B0.0 B1.0 W1.1 W1.0 W0.0",
                      "F0 F1 B1 B0 W0 W1"};
  const std::vector<Call> calls = FromTable(problem, rows).value();
  EXPECT_EQ(Rows(problem, calls), rows);
  EXPECT_TRUE(Ranks(problem, calls, {}).Run());

  const Problem evaluation = Chain({0, 1, 0}, 2, false);
  EXPECT_EQ(Rows(evaluation, FromTable(evaluation, rows).value()),
            (Texts{"F1.0 F0.0 F0.1 F1.1", "F0 F1"}));
}

TEST(ScheduleTest, NamesWhatIsWrongWithATable) {
  const auto error = [](const Texts& rows) {
    return std::string(FromTable(Chain({0, 1}, 2), rows).status().message());
  };
  const std::string good = "F0 F1 B0 B1";
  EXPECT_EQ(error({good}),
            "pipeline.table needs a row for each set of ranks that has stages: 2, not 1");
  EXPECT_EQ(error({good, "F0 F1 B0"}), "pipeline.table, row 1: 'B1' is missing");
  EXPECT_EQ(error({good, ""}), "pipeline.table, row 1: 'F0' is missing");
  EXPECT_EQ(error({"F0 F1 F0.0", good}), "pipeline.table, row 0: 'F0.0' is there twice");
  EXPECT_EQ(error({good, "F2"}),
            "pipeline.table, row 1: 'F2' names micro-batch 2, but the last is 1");
  EXPECT_EQ(
      error({good, "F0.1"}),
      "pipeline.table, row 1: 'F0.1' names virtual stage 1, but the last of these ranks is 0");
  EXPECT_EQ(error({good, "F0 F1 B0 B1 W1"}),
            "pipeline.table, row 1: 'W0' is missing; a table with W needs one for every B after "
            "the first stage");
  for (const char* word : {"X0", "F", "F-1", "F0.", ".", "F0.0.0", "F99999999999", "0"}) {
    EXPECT_EQ(error({word, good}),
              absl::StrCat("pipeline.table, row 0: '", word,
                           "' is not F, B or W and a micro-batch, as in F3, or F3.1 with virtual "
                           "stages"));
  }
  EXPECT_EQ(error({"F0 B0 F1 B1", good}),
            "pipeline.table would deadlock: row 0 stops at 'B0', which needs 'B0' of row 1; row 1 "
            "stops at 'F1', which needs 'F1' of row 0");
  EXPECT_EQ(error({good, "B0 F0 F1 B1"}),
            "pipeline.table would deadlock: row 1 stops at 'B0', which needs 'F0' of row 1");
}

TEST(ScheduleTest, OrdersALargePipeline) {
  EXPECT_EQ(Calls(RoundRobin(64, 1, 512), kZeroBubble).size(), (3 * 64 + 2 * 63) * 512);
}

}  // namespace
}  // namespace apcc::pipeline
