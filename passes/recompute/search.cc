#include "passes/recompute/search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <optional>

#include "absl/status/status_macros.h"
#include "support/rounding.h"

namespace apcc {
namespace {

// The memory of each amount that has been tried on one mesh.
using Trials = std::map<RecomputeAmount, int64_t>;

// Each of these searches gives its answer if `trials` has it, and else the amount to try next.
class MeshSearch {
 public:
  MeshSearch(const Trials& trials, const RecomputeAmount& most, int64_t limit)
      : trials_(trials), most_(most), limit_(limit) {}

  RecomputeAmount ByBlocks() const {
    const RecomputeAmount all{.blocks = most_.blocks};
    if (!Exceeds({})) return {};
    return Exceeds(all) ? ByMerging() : LeastCount(all, &RecomputeAmount::blocks);
  }

  RecomputeAmount ByAttentionsFirst() const {
    const RecomputeAmount selective{.attentions = most_.attentions};
    if (!Exceeds({})) return {};
    if (!Exceeds(selective)) return LeastCount(selective, &RecomputeAmount::attentions);
    return Exceeds(most_) ? ByMerging() : LeastCount(most_, &RecomputeAmount::blocks);
  }

 private:
  bool Exceeds(const RecomputeAmount& amount) const {
    return trials_.contains(amount) && trials_.at(amount) > limit_;
  }

  // Lowers one count of `amount`. With none of it the memory is known to be exceeded.
  RecomputeAmount LeastCount(RecomputeAmount amount, int RecomputeAmount::* count) const {
    auto with = [&](int number) {
      amount.*count = number;
      return amount;
    };
    int low = 0;
    int high = amount.*count;
    for (int round = 0; trials_.contains(with(high)) && high - low > 1; ++round) {
      // Memory falls in a line until another peak takes over. Halving bounds the trials then.
      const auto above = static_cast<double>(trials_.at(with(low)) - limit_);
      const auto below = static_cast<double>(limit_ - trials_.at(with(high)));
      const int on_line = low + static_cast<int>(std::ceil((high - low) * above / (above + below)));
      const int next =
          round % 3 == 2 ? std::midpoint(low, high) : std::clamp(on_line, low + 1, high - 1);
      (Exceeds(with(next)) ? low : high) = next;
    }
    return with(high);
  }

  // Drops the last of the segments of `amount`, which have `length` blocks, as far as that fits.
  RecomputeAmount FewestSegments(const RecomputeAmount& amount, int length) const {
    auto with = [&](int segments) {
      if (segments == amount.segments) return amount;
      return RecomputeAmount{amount.attentions, segments * length, segments};
    };
    int low = 0;
    int high = amount.segments;
    while (trials_.contains(with(high)) && high - low > 1) {
      const int next = std::midpoint(low, high);
      (Exceeds(with(next)) ? low : high) = next;
    }
    return with(high);
  }

  // Longer segments keep fewer inputs, until holding one's activations costs more than that saves.
  RecomputeAmount ByMerging() const {
    std::optional<int64_t> previous;
    for (int length = 1; length <= most_.blocks; length += 1 + length / 5) {
      RecomputeAmount amount = most_;
      if (length > 1) amount.segments = static_cast<int>(DivideUp(most_.blocks, length));
      if (!Exceeds(amount)) return FewestSegments(amount, length);
      if (previous && trials_.at(amount) > *previous) break;
      previous = trials_.at(amount);
    }
    // The first of equals recomputes the least.
    return std::ranges::min_element(trials_, {}, &Trials::value_type::second)->first;
  }

  const Trials& trials_;
  RecomputeAmount most_;
  int64_t limit_;
};

RecomputeChoice ShareOut(const RecomputeChoice& totals, const RecomputeChoice& most,
                         const std::vector<int>& owners) {
  RecomputeChoice left = totals;
  RecomputeChoice choice(most.size());
  for (size_t mesh = 0; mesh < most.size(); ++mesh) {
    for (const auto count : {&RecomputeAmount::attentions, &RecomputeAmount::blocks}) {
      choice[mesh].*count = std::min(most[mesh].*count, left[owners[mesh]].*count);
      left[owners[mesh]].*count -= choice[mesh].*count;
    }
    // No segment spans two meshes, so each gets its share, rounded up.
    const RecomputeAmount& total = totals[owners[mesh]];
    if (total.segments == 0) continue;
    choice[mesh].segments =
        static_cast<int>(DivideUp(choice[mesh].blocks * total.segments, total.blocks));
  }
  return choice;
}

}  // namespace

absl::StatusOr<std::vector<RecomputeChoice>> FindLeastRecomputation(const RecomputeChoice& most,
                                                                    int64_t limit,
                                                                    MemoryOfChoice memory) {
  std::vector<Trials> trials(most.size());
  std::vector<RecomputeChoice> finalists;
  for (const auto search : {&MeshSearch::ByBlocks, &MeshSearch::ByAttentionsFirst}) {
    RecomputeChoice choice(most.size());
    while (true) {
      bool settled = true;
      for (size_t mesh = 0; mesh < most.size(); ++mesh) {
        choice[mesh] = std::invoke(search, MeshSearch(trials[mesh], most[mesh], limit));
        settled &= trials[mesh].contains(choice[mesh]);
      }
      if (settled) break;
      ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> bytes, memory(choice));
      for (size_t mesh = 0; mesh < most.size(); ++mesh) trials[mesh][choice[mesh]] = bytes[mesh];
    }
    if (finalists.empty() || finalists.back() != choice) finalists.push_back(choice);
  }
  return finalists;
}

absl::StatusOr<std::vector<RecomputeChoice>> FindLeastRecomputation(const RecomputeChoice& most,
                                                                    const std::vector<int>& owners,
                                                                    int64_t limit,
                                                                    MemoryOfChoice memory) {
  RecomputeChoice totals(std::ranges::max(owners) + 1);
  for (size_t mesh = 0; mesh < most.size(); ++mesh) {
    totals[owners[mesh]].attentions += most[mesh].attentions;
    totals[owners[mesh]].blocks += most[mesh].blocks;
  }
  auto memory_of_owners =
      [&](const RecomputeChoice& choice) -> absl::StatusOr<std::vector<int64_t>> {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> of_meshes,
                          memory(ShareOut(choice, most, owners)));
    std::vector<int64_t> bytes(totals.size());
    for (size_t mesh = 0; mesh < most.size(); ++mesh) bytes[owners[mesh]] = of_meshes[mesh];
    return bytes;
  };
  ABSL_ASSIGN_OR_RETURN(std::vector<RecomputeChoice> finalists,
                        FindLeastRecomputation(totals, limit, memory_of_owners));
  for (RecomputeChoice& choice : finalists) choice = ShareOut(choice, most, owners);
  return finalists;
}

}  // namespace apcc
