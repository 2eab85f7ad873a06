// A schedule gives each piece of work a turn that is no earlier than the turns of what it needs,
// and each worker goes by turns, forward work first. So no table has a cycle.
#include "passes/pipeline/built_in.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

#include "passes/pipeline/zero_bubble.h"

namespace apcc::pipeline {
namespace {

using Turns = std::function<int64_t(const Entry&)>;

// With one worker there is nothing to overlap, so it holds one micro-batch at a time.
Turns OneByOne(int64_t chunks) {
  return [chunks](const Entry& entry) {
    return 2 * chunks * entry.microbatch +
           (entry.work == Work::kForward ? entry.chunk : 2 * chunks - 1 - entry.chunk);
  };
}

bool IsRoundRobin(const Problem& problem, int workers) {
  for (int chunk = 0; chunk < std::ssize(problem.chunks); ++chunk) {
    if (problem.chunks[chunk].worker != chunk % workers) return false;
  }
  return problem.chunks.size() % workers == 0;
}

// Micro-batches go round the workers in groups, a lap for each virtual stage. A group that is
// smaller than the number of workers would leave some idle in every lap, so the remainder is spread
// over the other groups. Each worker runs `lead` more forward passes than the next one before its
// first backward pass.
Turns InLaps(const Problem& problem, int workers, int lead) {
  const int64_t laps = std::ssize(problem.chunks) / workers;
  const int groups = std::max(1, problem.microbatches / workers);
  std::vector<int64_t> first_turn;
  std::vector<int64_t> lap_turns;
  int64_t turn = 0;
  for (int group = 0; group < groups; ++group) {
    const int size =
        problem.microbatches / groups + (group < problem.microbatches % groups ? 1 : 0);
    for (int place = 0; place < size; ++place) {
      first_turn.push_back(turn + place);
      lap_turns.push_back(std::max(size, workers));
    }
    turn += laps * size;
  }
  const int64_t warm_up = (laps - 1) * lap_turns.front();
  return [=](const Entry& entry) {
    const int64_t lap = entry.chunk / workers;
    const int64_t worker = entry.chunk % workers;
    const int64_t first = first_turn[entry.microbatch] + (lead - 1) * worker;
    if (entry.work == Work::kForward) return first + lap * lap_turns[entry.microbatch];
    return first + (laps - 1 - lap) * lap_turns[entry.microbatch] + warm_up +
           lead * (workers - 1 - worker);
  };
}

// The turns between two micro-batches of a periodic schedule. Small numbers divide it.
constexpr int64_t kPeriod = 720720;

// A worker shares each period equally among its chunks. Takes one micro-batch through `path`,
// each chunk in the first share that is still free, and gives the chunks' turns.
std::vector<int64_t> ReserveShares(const Problem& problem, const std::vector<int>& path,
                                   int64_t turn) {
  const std::vector<std::vector<int>> chunks = ChunksByWorker(problem);
  std::vector<std::vector<int64_t>> free(chunks.size());
  std::vector<int64_t> turns(path.size());
  for (const int chunk : path) {
    const int worker = problem.chunks[chunk].worker;
    const int64_t share = kPeriod / std::ssize(chunks[worker]);
    std::vector<int64_t>& starts = free[worker];
    if (starts.empty()) {
      for (int64_t i = 0; i < std::ssize(chunks[worker]); ++i) starts.push_back(turn + i * share);
    }
    const auto wait = [&](int64_t start) { return ((start - turn) % kPeriod + kPeriod) % kPeriod; };
    const auto first = std::ranges::min_element(starts, {}, wait);
    turns[chunk] = turn + wait(*first);
    turn = turns[chunk] + share;
    starts.erase(first);
  }
  return turns;
}

// For chunks in any order: every micro-batch repeats the turns of the one before, a period later.
Turns Periodic(const Problem& problem) {
  std::vector<int> path(problem.chunks.size());
  std::iota(path.begin(), path.end(), 0);
  const std::vector<int64_t> forward = ReserveShares(problem, path, 0);
  std::ranges::reverse(path);
  const std::vector<int64_t> backward = ReserveShares(problem, path, forward.back());
  return [=](const Entry& entry) {
    return kPeriod * entry.microbatch +
           (entry.work == Work::kForward ? forward : backward)[entry.chunk];
  };
}

Turns ChooseTurns(const Problem& problem, int workers, proto::Pipeline::Schedule schedule) {
  if (workers == 1) return OneByOne(std::ssize(problem.chunks));
  if (!IsRoundRobin(problem, workers)) return Periodic(problem);
  // The longer warm-up gives each transfer a turn to hide behind, or to wait for the turn's end.
  const bool has_slack = schedule == proto::Pipeline::INTERLEAVED ||
                         schedule == proto::Pipeline::SCHEDULE_UNSPECIFIED || !problem.overlaps;
  return InLaps(problem, workers, has_slack && std::ssize(problem.chunks) > workers ? 2 : 1);
}

Row InTurns(const Problem& problem, const std::vector<int>& chunks, const Turns& turns) {
  std::vector<std::tuple<int64_t, Work, int, int>> order;
  for (const Work work : {Work::kForward, Work::kBackward}) {
    if (work == Work::kBackward && !problem.trains) break;
    for (const int chunk : chunks) {
      for (int microbatch = 0; microbatch < problem.microbatches; ++microbatch) {
        order.emplace_back(turns({work, chunk, microbatch}), work, chunk, microbatch);
      }
    }
  }
  std::ranges::stable_sort(order);
  Row row;
  for (const auto& [turn, work, chunk, microbatch] : order)
    row.push_back({work, chunk, microbatch});
  return row;
}

}  // namespace

Table BuiltInTable(const Problem& problem, proto::Pipeline::Schedule schedule) {
  const std::vector<std::vector<int>> chunks = ChunksByWorker(problem);
  const Turns turns = ChooseTurns(problem, static_cast<int>(chunks.size()), schedule);
  Table table;
  for (const std::vector<int>& own : chunks) table.push_back(InTurns(problem, own, turns));

  if (schedule == proto::Pipeline::GPIPE && table.size() > 1) {
    for (Row& row : table) {
      std::ranges::stable_partition(row, [](const Entry& e) { return e.work == Work::kForward; });
    }
  }
  if (schedule == proto::Pipeline::ZERO_BUBBLE && problem.trains) {
    return AddWeightGradients(problem, table);
  }
  return table;
}

}  // namespace apcc::pipeline
