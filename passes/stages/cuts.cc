#include "passes/stages/cuts.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace apcc::stages {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
constexpr int kMostSweeps = 8;
constexpr int kSearchSteps = 200'000;

struct Load {
  int64_t time = 0;
  int64_t bytes = 0;
};

// Stages in a row, each on a worker of its own, and the layers that they share out.
struct Window {
  int first_stage = 0;
  int begin = 0;
  int end = 0;
  // For each stage, what its worker has besides.
  std::vector<Load> others;
  // Below these, nothing is gained.
  int64_t memory_bytes = 0;
  int64_t slowest_stage = 0;
};

struct Limits {
  int64_t peak_bytes = kUnlimited;
  int64_t stage_time = kUnlimited;
  int64_t worker_time = kUnlimited;
};

template <typename Price>
struct Choice {
  std::vector<int> bounds;
  Price price;
};

class Solver {
 public:
  Solver(const Chain& chain, const Workers& workers)
      : workers_(workers),
        layers_(static_cast<int>(chain.layers.size())),
        stages_(static_cast<int>(workers.in_flight.size())),
        costs_(chain),
        earliest_(stages_),
        latest_(stages_, layers_) {
    for (int layer = 0; layer < layers_; ++layer) {
      const std::optional<int> pinned = chain.layers[layer].stage;
      for (int stage = 0; pinned && stage < stages_; ++stage) {
        if (stage > *pinned) earliest_[stage] = layer + 1;
        if (stage < *pinned) latest_[stage] = std::min(latest_[stage], layer);
      }
    }
  }

  std::optional<Cuts> Solve() {
    const bool has_virtual = stages_ > workers_.count;
    Window whole{0, 0, layers_, std::vector<Load>(stages_),
                 has_virtual ? kUnlimited : workers_.memory_bytes};
    const std::optional<std::vector<int>> bounds = Divide(whole);
    if (!bounds) return std::nullopt;
    best_ = {*bounds, ScoreOf(*bounds, workers_.memory_bytes)};
    if (!has_virtual) return Finish();

    if (best_.score.peak_bytes > workers_.memory_bytes) {
      whole.memory_bytes = workers_.memory_bytes / (stages_ / workers_.count);
      Offer(Divide(whole).value_or(*bounds));
    }
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      if (!Sweep()) break;
    }
    std::vector<int> path = {0};
    std::vector<Load> loads(workers_.count);
    Search(path, loads, {.peak_bytes = workers_.memory_bytes});
    return Finish();
  }

 private:
  Cuts Finish() const { return {best_.bounds, best_.score, ScoreOf(best_.bounds, 0).peak_bytes}; }

  bool MayHold(int stage, int begin, int end) const {
    return begin >= earliest_[stage] && end <= latest_[stage];
  }

  Load With(const Load& load, int stage, const StageCost& cost) const {
    return {load.time + cost.time, load.bytes + cost.PeakBytes(workers_.in_flight[stage])};
  }

  // `worker` includes the stage.
  static Score With(const Score& score, const StageCost& stage, const Load& worker) {
    return {std::max(score.peak_bytes, worker.bytes), std::max(score.slowest_stage, stage.time),
            std::max(score.slowest_worker, worker.time),
            score.imbalance + __int128{stage.time} * stage.time,
            score.transfer_time + stage.transfer_time};
  }

  Score ScoreOf(const std::vector<int>& bounds, int64_t memory_bytes) const {
    Score score{.peak_bytes = memory_bytes};
    std::vector<Load> loads(workers_.count);
    for (int stage = 0; stage < stages_; ++stage) {
      const StageCost& cost = costs_.Of(bounds[stage], bounds[stage + 1]);
      Load& load = loads[stage % workers_.count];
      load = With(load, stage, cost);
      score = With(score, cost, load);
    }
    return score;
  }

  bool Offer(const std::vector<int>& bounds) {
    const Score score = ScoreOf(bounds, workers_.memory_bytes);
    if (score >= best_.score) return false;
    best_ = {bounds, score};
    return true;
  }

  // By dynamic programming. `add(price, stage, worker)` is the price with one more stage.
  template <typename Price, typename Add>
  std::optional<Choice<Price>> Cheapest(const Window& window, const Limits& limits, Price start,
                                        Add add) const {
    const int count = static_cast<int>(window.others.size());
    std::vector<std::optional<Price>> prices(window.end + 1);
    prices[window.begin] = start;
    std::vector<std::vector<int>> begins(count, std::vector<int>(window.end + 1));
    for (int i = 0; i < count; ++i) {
      const int stage = window.first_stage + i;
      std::vector<std::optional<Price>> next(window.end + 1);
      for (int end = window.begin + 1; end <= window.end; ++end) {
        for (int begin = end - 1; begin >= window.begin && MayHold(stage, begin, end); --begin) {
          const StageCost& cost = costs_.Of(begin, end);
          if (cost.time - cost.transfer_time > limits.stage_time) break;
          const std::optional<Price>& before = prices[begin];
          const Load worker = With(window.others[i], stage, cost);
          if (!before || cost.time > limits.stage_time || worker.time > limits.worker_time ||
              worker.bytes > limits.peak_bytes) {
            continue;
          }
          const Price price = add(*before, cost, worker);
          if (next[end] && next[end] <= price) continue;
          next[end] = price;
          begins[i][end] = begin;
        }
      }
      prices = std::move(next);
    }
    const std::optional<Price>& price = prices[window.end];
    if (!price) return std::nullopt;
    std::vector<int> bounds(count + 1, window.end);
    for (int i = count; i-- > 0;) bounds[i] = begins[i][bounds[i + 1]];
    return Choice<Price>{std::move(bounds), *price};
  }

  // Looks among short stages first, which is much faster.
  std::optional<int64_t> LeastStageTime(const Window& window, Limits limits) const {
    const int64_t all = costs_.Of(window.begin, window.end).time;
    limits.stage_time = (2 * all / std::ssize(window.others)) + 1;
    while (true) {
      const auto found = Cheapest(window, limits, window.slowest_stage,
                                  [](int64_t most, const StageCost& stage, const Load&) {
                                    return std::max(most, stage.time);
                                  });
      if (found) return found->price;
      if (limits.stage_time == kUnlimited) return std::nullopt;
      limits.stage_time = limits.stage_time > all / 4 ? kUnlimited : 4 * limits.stage_time;
    }
  }

  // The best bounds for the window. Each member of Score in turn becomes a limit for the next.
  std::optional<std::vector<int>> Divide(const Window& window) const {
    Limits limits{.peak_bytes = window.memory_bytes};
    std::optional<int64_t> stage_time = LeastStageTime(window, limits);
    if (!stage_time) {
      const auto smallest =
          Cheapest(window, {}, int64_t{0}, [](int64_t most, const StageCost&, const Load& worker) {
            return std::max(most, worker.bytes);
          });
      if (!smallest) return std::nullopt;
      limits.peak_bytes = smallest->price;
      stage_time = LeastStageTime(window, limits);
    }
    limits.stage_time = stage_time.value_or(kUnlimited);
    const auto fastest = Cheapest(window, limits, int64_t{0},
                                  [](int64_t most, const StageCost&, const Load& worker) {
                                    return std::max(most, worker.time);
                                  });
    if (!fastest) return std::nullopt;
    limits.worker_time = fastest->price;
    using Sums = std::pair<__int128, int64_t>;
    const auto evenest =
        Cheapest(window, limits, Sums(), [](const Sums& sums, const StageCost& stage, const Load&) {
          return Sums(sums.first + __int128{stage.time} * stage.time,
                      sums.second + stage.transfer_time);
        });
    return evenest ? evenest->bounds : fastest->bounds;
  }

  // Divides overlapping rounds of stages anew, each with all other stages as they are.
  bool Sweep() {
    const int count = workers_.count;
    bool improved = false;
    for (int start = 0; start < stages_; start += std::max(count / 2, 1)) {
      const int first = std::min(start, stages_ - count);
      std::vector<int> bounds = best_.bounds;
      Window window{first, bounds[first], bounds[first + count], std::vector<Load>(count),
                    workers_.memory_bytes};
      for (int stage = 0; stage < stages_; ++stage) {
        if (stage >= first && stage < first + count) continue;
        const StageCost& cost = costs_.Of(bounds[stage], bounds[stage + 1]);
        Load& load = window.others[(stage + stages_ - first) % count];
        load = With(load, stage, cost);
        window.slowest_stage = std::max(window.slowest_stage, cost.time);
      }
      if (const std::optional<std::vector<int>> inside = Divide(window)) {
        std::ranges::copy(*inside, bounds.begin() + first);
        improved |= Offer(bounds);
      }
      if (first + count == stages_) break;
    }
    return improved;
  }

  // Branch and bound: no member of a score falls as stages are added.
  void Search(std::vector<int>& path, std::vector<Load>& loads, const Score& score) {
    const int stage = static_cast<int>(path.size()) - 1;
    if (stage == stages_) {
      best_ = {path, score};
      return;
    }
    const int begin = path.back();
    const int last_end = layers_ - (stages_ - stage - 1);
    Load& load = loads[stage % workers_.count];
    const Load before = load;
    for (int end = stage + 1 == stages_ ? layers_ : begin + 1;
         end <= last_end && MayHold(stage, begin, end) && steps_++ < kSearchSteps; ++end) {
      const StageCost& cost = costs_.Of(begin, end);
      load = With(before, stage, cost);
      const Score longer = With(score, cost, load);
      if (longer >= best_.score) continue;
      path.push_back(end);
      Search(path, loads, longer);
      path.pop_back();
    }
    load = before;
  }

  const Workers& workers_;
  int layers_;
  int stages_;
  StageCosts costs_;
  // For each stage, the bounds that the job's own places leave it.
  std::vector<int> earliest_;
  std::vector<int> latest_;
  Cuts best_;
  int steps_ = 0;
};

}  // namespace

std::optional<Cuts> FindCuts(const Chain& chain, const Workers& workers) {
  if (chain.layers.size() < workers.in_flight.size()) return std::nullopt;
  return Solver(chain, workers).Solve();
}

}  // namespace apcc::stages
