#include "ir/plan/folded_calls.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace apcc::plan {
namespace {

constexpr size_t kFewestRepeats = 3;
// Bounds the search. An interleaved schedule repeats after a round of all workers and their stages.
constexpr size_t kLongestBody = 2048;

struct Loop {
  size_t body = 1;
  size_t repeats = 1;
  int step = 0;
};

bool Follows(const CallName& earlier, const CallName& later, int step) {
  return earlier.microbatch && later.microbatch == *earlier.microbatch + step &&
         earlier.before == later.before && earlier.after == later.after;
}

// The one that covers most of the first calls.
Loop LongestLoop(absl::Span<const CallName> calls) {
  Loop best;
  for (size_t body = 1; body <= std::min(kLongestBody, calls.size() / kFewestRepeats); ++body) {
    const int step = calls[body].microbatch.value_or(0) - calls[0].microbatch.value_or(0);
    if (step <= 0) continue;
    size_t end = body;
    while (end < calls.size() && Follows(calls[end - body], calls[end], step)) ++end;
    const size_t repeats = end / body;
    if (repeats >= kFewestRepeats && repeats * body > best.repeats * best.body) {
      best = {body, repeats, step};
    }
  }
  return best;
}

}  // namespace

std::string CallName::Text() const {
  return microbatch ? absl::StrCat(before, *microbatch, after) : before + after;
}

std::string FoldedCalls(absl::Span<const CallName> calls, std::string_view separator) {
  std::string text;
  while (!calls.empty()) {
    if (!text.empty()) text += separator;
    const Loop loop = LongestLoop(calls);
    if (loop.repeats == 1) {
      text += calls.front().Text();
    } else {
      absl::StrAppend(&text, loop.repeats, "x(", FoldedCalls(calls.first(loop.body), separator),
                      ")", loop.step == 1 ? "" : absl::StrCat("+", loop.step));
    }
    calls.remove_prefix(loop.repeats * loop.body);
  }
  return text;
}

}  // namespace apcc::plan
