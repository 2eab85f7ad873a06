#include "passes/stages/cut_choice.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace apcc::stages {
namespace {

struct Load {
  int64_t time = 0;
  int64_t slowest_stage = 0;
  int64_t bytes = 0;
};

double Ratio(int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(std::max<int64_t>(b, 1));
}

class Judge {
 public:
  Judge(absl::Span<const Chain> chains, const Workers& workers)
      : costs_(chains.begin(), chains.end()), workers_(workers) {}

  int64_t Most(int64_t Load::* what, size_t chain, const std::vector<int>& bounds) const {
    int64_t most = 0;
    for (int w = 0; w < workers_.count; ++w) most = std::max(most, LoadOf(w, chain, bounds).*what);
    return most;
  }

  // Less is better: the bytes needed if they are too many, and then the slowest stage's time.
  std::pair<int64_t, double> Price(const std::vector<int>& bounds) const {
    double slowest = 0;
    for (int worker = 0; worker < workers_.count; ++worker) {
      const Load plain = LoadOf(worker, 0, bounds);
      slowest =
          std::max(slowest, TimeThatFits(worker, bounds) * Ratio(plain.slowest_stage, plain.time));
    }
    return {std::max(Most(&Load::bytes, costs_.size() - 1, bounds), workers_.memory_bytes),
            slowest};
  }

 private:
  Load LoadOf(int worker, size_t chain, const std::vector<int>& bounds) const {
    Load load;
    for (int stage = worker; stage + 1 < std::ssize(bounds); stage += workers_.count) {
      const StageCost& cost = costs_[chain].Of(bounds[stage], bounds[stage + 1]);
      load = {load.time + cost.time, std::max(load.slowest_stage, cost.time),
              load.bytes + cost.PeakBytes(workers_.in_flight[stage])};
    }
    return load;
  }

  // Between two chains, time grows in step with the memory that is saved.
  double TimeThatFits(int worker, const std::vector<int>& bounds) const {
    const int64_t limit = workers_.memory_bytes;
    Load load = LoadOf(worker, 0, bounds);
    for (size_t chain = 1; chain < costs_.size() && load.bytes > limit; ++chain) {
      const Load next = LoadOf(worker, chain, bounds);
      if (next.bytes <= limit) {
        return static_cast<double>(load.time) +
               static_cast<double>(next.time - load.time) *
                   Ratio(load.bytes - limit, load.bytes - next.bytes);
      }
      load = next;
    }
    return static_cast<double>(load.time);
  }

  std::vector<StageCosts> costs_;
  const Workers& workers_;
};

}  // namespace

std::optional<CutChoice> ChooseCuts(absl::Span<const Chain> chains, const Workers& workers) {
  Workers ample = workers;
  ample.memory_bytes = std::numeric_limits<int64_t>::max();
  const std::optional<Cuts> fastest = FindCuts(chains.front(), ample);
  if (!fastest) return std::nullopt;

  const Judge judge(chains, workers);
  std::vector<int> best = fastest->bounds;
  for (size_t chain = 0; chain < chains.size(); ++chain) {
    if (judge.Most(&Load::bytes, chain, fastest->bounds) <= workers.memory_bytes) break;
    const std::optional<Cuts> cuts = FindCuts(chains[chain], workers);
    if (cuts && judge.Price(cuts->bounds) < judge.Price(best)) best = cuts->bounds;
  }
  return CutChoice{best, judge.Most(&Load::bytes, chains.size() - 1, best),
                   Ratio(judge.Most(&Load::slowest_stage, 0, best), fastest->score.slowest_stage)};
}

}  // namespace apcc::stages
