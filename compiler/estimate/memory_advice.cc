#include "compiler/estimate/memory_advice.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/estimate/memory_sketch.h"
#include "compiler/estimate/whole_bytes.h"

namespace apcc {
namespace {

// A sketch is not exact enough to promise a smaller share of the peak.
constexpr double kLeastSaving = 0.02;

// A flag with one value.
struct Option {
  std::string text;
  std::function<void(Savings&)> apply;
};
// The mildest value first.
using Flag = std::vector<Option>;

std::vector<Flag> OpenFlags(const JobFacts& facts, bool trains) {
  const Savings& now = facts.savings;
  Flag zero;
  const bool can_shard_more = now.zero < 3 && !facts.data_axes.empty();
  for (int stage = trains ? now.zero + 1 : 3; stage <= 3 && can_shard_more; ++stage) {
    zero.push_back({absl::StrCat("--zero ", stage), [=](Savings& s) { s.zero = stage; }});
  }
  Flag microbatches;
  for (int64_t pieces = 1; pieces < facts.rows;) {
    pieces = std::min(2 * pieces, facts.rows);
    const int64_t count = now.microbatches * pieces;
    microbatches.push_back(
        {absl::StrCat("--microbatches ", count), [=](Savings& s) { s.microbatches = count; }});
  }
  std::vector<Flag> flags = {std::move(zero), std::move(microbatches)};
  std::erase_if(flags, [](const Flag& flag) { return flag.empty(); });
  auto offer = [&](std::string text, bool Savings::* setting, bool value = true) {
    if (now.*setting == value) return;
    flags.push_back({{std::move(text), [=](Savings& s) { s.*setting = value; }}});
  };
  offer("--precision bf16", &Savings::half_precision);
  offer("--attention fused", &Savings::fused_attention);
  if (!trains) return flags;
  offer("--recompute full", &Savings::full_recompute);
  offer("--schedule 1f1b", &Savings::gpipe, false);
  if (!facts.tensor_axis.empty()) {
    offer(absl::StrCat("--sequence-parallel ", facts.tensor_axis), &Savings::sequence_parallel);
  }
  return flags;
}

class Adviser {
 public:
  Adviser(const plan::Plan& plan, absl::Span<const StageMemory> stages,
          absl::Span<const plan::RankProgram> programs)
      : plan_(plan), facts_(JobFacts::Of(plan)), stages_(stages), programs_(programs) {
    for (const plan::RankProgram& program : programs) {
      flows_.push_back(ValueFlow::Of(plan, program));
      values_.push_back(HeldValues::Of(plan, program).values);
    }
  }

  std::vector<MemoryAdvice> Advise() const {
    std::vector<MemoryAdvice> advice;
    std::vector<Option> strongest;
    for (const Flag& flag : OpenFlags(facts_, plan_.message().has_loss())) {
      std::vector<MemoryAdvice> tried;
      for (const Option& option : flag) tried.push_back(Try({&option, 1}));
      const auto best = std::ranges::max_element(tried, {}, &MemoryAdvice::saved_bytes);
      const auto enough = std::ranges::find(tried.begin(), best, true, &MemoryAdvice::fits);
      strongest.push_back(flag.back());
      if (!IsWorthIt(*best, 0)) continue;
      advice.push_back(*best);
      if (enough != best) advice.push_back(*enough);
    }
    std::ranges::stable_sort(advice, std::greater(), &MemoryAdvice::saved_bytes);
    if (!advice.empty() && advice.front().fits) return advice;
    if (std::optional<MemoryAdvice> several = Combine(std::move(strongest))) {
      advice.push_back(*std::move(several));
    }
    return advice;
  }

 private:
  static bool IsWorthIt(const MemoryAdvice& advice, int64_t saved_already) {
    const auto more = static_cast<double>(advice.saved_bytes - saved_already);
    return more > kLeastSaving * static_cast<double>(advice.peak_bytes);
  }

  // Adds the option that saves most, until the plan fits.
  std::optional<MemoryAdvice> Combine(std::vector<Option> open) const {
    std::vector<Option> taken;
    MemoryAdvice best;
    while (!best.fits && !open.empty()) {
      std::vector<MemoryAdvice> tried;
      for (const Option& option : open) {
        taken.push_back(option);
        tried.push_back(Try(taken));
        taken.pop_back();
      }
      const auto most = std::ranges::max_element(tried, {}, &MemoryAdvice::saved_bytes);
      if (!IsWorthIt(*most, best.saved_bytes)) break;
      best = *most;
      const auto chosen = open.begin() + (most - tried.begin());
      taken.push_back(std::move(*chosen));
      open.erase(chosen);
    }
    return taken.size() > 1 ? std::optional(best) : std::nullopt;
  }

  MemoryAdvice Try(absl::Span<const Option> options) const {
    Savings wanted = facts_.savings;
    MemoryAdvice advice;
    for (const Option& option : options) {
      option.apply(wanted);
      absl::StrAppend(&advice.flags, advice.flags.empty() ? "" : " ", option.text);
    }
    int64_t excess_now = std::numeric_limits<int64_t>::min();
    int64_t excess = excess_now;
    for (size_t s = 0; s < stages_.size(); ++s) {
      const int64_t arena = ArenaBytes(s, wanted);
      advice.peak_bytes = std::max(advice.peak_bytes, arena);
      excess = std::max(excess, arena - stages_[s].device_bytes);
      excess_now = std::max(excess_now, stages_[s].ExcessBytes());
    }
    advice.saved_bytes = excess_now - excess;
    advice.fits = excess <= 0;
    return advice;
  }

  int64_t ArenaBytes(size_t s, const Savings& wanted) const {
    MemorySketch sketch{plan_, facts_, programs_[s], flows_[s], wanted, values_[s]};
    SketchFusedAttention(sketch);
    SketchSequenceParallel(sketch);
    SketchRecompute(sketch);
    SketchPrecision(sketch);
    SketchMicrobatches(sketch);
    SketchModelState(sketch);
    const LiveBytes live(programs_[s], sketch.values);
    // The arena is taken to be as full as it is now.
    const auto share = static_cast<double>(live.At(live.Peak()).Total()) /
                       static_cast<double>(std::max<int64_t>(stages_[s].at_peak.Total(), 1));
    return WholeBytes(share * static_cast<double>(stages_[s].arena_bytes));
  }

  const plan::Plan& plan_;
  const JobFacts facts_;
  absl::Span<const StageMemory> stages_;
  absl::Span<const plan::RankProgram> programs_;
  // By stage.
  std::vector<ValueFlow> flows_;
  std::vector<std::vector<HeldValue>> values_;
};

}  // namespace

std::vector<MemoryAdvice> AdviseOnMemory(const plan::Plan& plan,
                                         absl::Span<const StageMemory> stages,
                                         absl::Span<const plan::RankProgram> programs) {
  return Adviser(plan, stages, programs).Advise();
}

}  // namespace apcc
