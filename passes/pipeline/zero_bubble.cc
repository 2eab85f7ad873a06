#include "passes/pipeline/zero_bubble.h"

#include <algorithm>
#include <deque>

namespace apcc::pipeline {
namespace {

Row WithDelay(const Row& row, size_t delay) {
  Row result;
  std::deque<Entry> waiting;
  for (const Entry& entry : row) {
    result.push_back(entry);
    if (entry.work != Work::kBackward) continue;
    waiting.push_back({Work::kWeightGradient, entry.chunk, entry.microbatch});
    if (waiting.size() > delay) {
      result.push_back(waiting.front());
      waiting.pop_front();
    }
  }
  result.insert(result.end(), waiting.begin(), waiting.end());
  return result;
}

// Each buffer keeps its slots for the whole step, so the maxima add up.
int64_t HeldBytes(const Problem& problem, const Row& row) {
  struct Slots {
    int64_t before_backward = 0;
    int64_t after_backward = 0;
    int64_t both = 0;
  };
  std::vector<Slots> used(problem.chunks.size());
  std::vector<Slots> most(problem.chunks.size());
  for (const Entry& entry : row) {
    Slots& now = used[entry.chunk];
    if (entry.work == Work::kForward) {
      ++now.before_backward;
    } else if (entry.work == Work::kBackward) {
      --now.before_backward;
      ++now.after_backward;
    } else {
      --now.after_backward;
    }
    Slots& peak = most[entry.chunk];
    peak = {std::max(peak.before_backward, now.before_backward),
            std::max(peak.after_backward, now.after_backward),
            std::max(peak.both, now.before_backward + now.after_backward)};
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < most.size(); ++i) {
    const Chunk& chunk = problem.chunks[i];
    bytes += most[i].before_backward * chunk.forward_to_backward_bytes +
             most[i].after_backward * chunk.backward_to_weight_bytes +
             most[i].both * chunk.forward_to_weight_bytes;
  }
  return bytes;
}

}  // namespace

Table AddWeightGradients(const Problem& problem, const Table& table) {
  int64_t limit = 0;
  for (const Row& row : table) limit = std::max(limit, HeldBytes(problem, WithDelay(row, 0)));

  Table result;
  for (size_t worker = 0; worker < table.size(); ++worker) {
    size_t fits = 0;
    for (size_t too_long = worker + 1; too_long - fits > 1;) {
      const size_t delay = (fits + too_long) / 2;
      (HeldBytes(problem, WithDelay(table[worker], delay)) <= limit ? fits : too_long) = delay;
    }
    result.push_back(WithDelay(table[worker], fits));
  }
  return result;
}

}  // namespace apcc::pipeline
