#include "passes/blocks/repeated_blocks.h"

#include <algorithm>
#include <utility>

namespace apcc {
namespace {

// In products. It keeps the search linear.
constexpr int kLongestPeriod = 1024;
// How many periods a residual connection may skip.
constexpr int kLongestSkip = 4;

// The products from `begin` up to `end`, of which each is like the one `period` later.
struct Run {
  int begin = 0;
  int end = 0;
  int period = 1;
  int repeats() const { return (end - begin) / period; }
};

// The longest first, and of those the one with the shortest period.
std::vector<Run> FindRuns(const LayerGraph& graph) {
  std::vector<uint64_t> signatures;
  for (int node : graph.products()) signatures.push_back(graph.nodes()[node].signature);
  const int count = static_cast<int>(signatures.size());
  std::vector<Run> runs;
  for (int period = 1; period <= std::min(count / 2, kLongestPeriod); ++period) {
    int begin = 0;
    for (int i = period; i <= count; ++i) {
      if (i < count && signatures[i] == signatures[i - period]) continue;
      if (const Run run{begin, i, period}; run.repeats() >= 2) runs.push_back(run);
      begin = i - period + 1;
    }
  }
  std::ranges::stable_sort(runs, {}, [](const Run& run) { return run.begin - run.end; });
  return runs;
}

// Drops the run's partial period, at whichever ends leave the cheapest cuts.
Run WholePeriods(const LayerGraph& graph, const Run& run) {
  const int length = run.repeats() * run.period;
  auto cost = [&](int begin) { return graph.BytesAcross(graph.CutBefore(begin + run.period)); };
  int best = run.begin;
  for (int begin = run.begin + 1; begin + length <= run.end; ++begin) {
    if (cost(begin) < cost(best)) best = begin;
  }
  return {best, best + length, run.period};
}

// Equal layers under one residual connection are one block: more crosses between them.
void AddBlocks(const LayerGraph& graph, const Run& run, std::vector<LayerBlock>& blocks) {
  auto cut = [&](int repeat) { return graph.CutBefore(run.begin + repeat * run.period); };
  blocks.push_back({"", cut(0), cut(1)});
  for (int repeat = 1; repeat < run.repeats(); ++repeat) {
    const int64_t bytes = graph.BytesAcross(cut(repeat));
    bool inside = false;
    for (int other = std::max(1, repeat - kLongestSkip);
         other <= std::min(run.repeats() - 1, repeat + kLongestSkip); ++other) {
      inside |= 2 * bytes >= 3 * graph.BytesAcross(cut(other));
    }
    if (!inside) blocks.push_back({"", cut(repeat)});
    blocks.back().end = cut(repeat + 1);
  }
}

}  // namespace

std::vector<LayerBlock> FindRepeatedBlocks(const LayerGraph& graph) {
  std::vector<LayerBlock> blocks;
  std::vector<bool> taken(graph.products().size());
  for (Run run : FindRuns(graph)) {
    // Runs are taken longest first, so those taken can only cover this one's ends.
    while (run.begin < run.end && taken[run.begin]) ++run.begin;
    run.end = static_cast<int>(std::find(taken.begin() + run.begin, taken.begin() + run.end, true) -
                               taken.begin());
    if (run.repeats() < 2) continue;
    run = WholePeriods(graph, run);
    std::fill(taken.begin() + run.begin, taken.begin() + run.end, true);
    AddBlocks(graph, run, blocks);
  }
  std::ranges::sort(blocks, {}, &LayerBlock::begin);
  return blocks;
}

}  // namespace apcc
