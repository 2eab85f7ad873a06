#include "runtime/cuda/indexing/sort.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/substitute.h"
#include "support/rounding.h"

namespace apcc::cuda::indexing {
namespace {

// Entries in a block's shared memory.
constexpr int64_t kCapacity = 2048;
// A block that keeps at most this many streams a longer span through its capacity.
constexpr int64_t kMostStreamed = 512;

int64_t SpanOf(const Sort& sort) {
  if (sort.keep > kMostStreamed) return std::min(sort.length, kCapacity);
  const int64_t spans = DivideUp(kBusyThreads / kThreads, sort.segments);
  return std::min(sort.length, std::max(DivideUp(sort.length, spans), 4 * kCapacity));
}

int64_t StoredEntries(const Sort& sort, int64_t span) {
  return sort.segments *
         (sort.length / span * std::min(span, sort.keep) + std::min(sort.length % span, sort.keep));
}

// The last launch writes to `places`, unless that is null.
Argument AddLaunches(const Sort& sort, const Argument& places, LaunchList& list) {
  const Argument no_places = Argument::Null("i64");
  const auto places_after = [&](int64_t span) { return span >= sort.length ? places : no_places; };
  const auto buffer_for = [&](int64_t span) {
    return places_after(span).kind == Argument::Kind::kOutput
               ? Argument::Null(sort.entry_type())
               : list.Scratch(sort.entry_type(), StoredEntries(sort, span) * sort.entry_bytes());
  };

  int64_t span = SpanOf(sort);
  const int64_t capacity = std::min<int64_t>(std::bit_ceil<uint64_t>(span), kCapacity);
  const int threads = std::clamp<int64_t>(capacity / 2, kWarp, kThreads);
  Argument runs = buffer_for(span);
  list.Add(
      {.name = "sort_spans",
       .file = sort.file,
       .function = "SortSpans",
       .shape = absl::Substitute("$0  static constexpr u64 kLength = $1, kSpan = $2, kKeep = $3;\n"
                                 "  static constexpr int kCapacity = $4, kBlock = $5;\n",
                                 sort.keys, sort.length, span, sort.keep, capacity, threads),
       .arguments = {sort.values, runs, places_after(span), sort.fault},
       .blocks = sort.segments * DivideUp(sort.length, span),
       .threads = threads});
  if (span >= sort.length) return runs;

  // No pass stores more than the one before, so two buffers take turns.
  Argument merged = buffer_for(2 * span);
  for (; span < sort.length; span *= 2) {
    list.Add({.name = "merge_runs",
              .file = "sort.cuh",
              .function = "MergeRuns",
              .arguments = {runs, merged, places_after(2 * span), Argument::Number(sort.segments),
                            Argument::Number(sort.length), Argument::Number(span),
                            Argument::Number(sort.keep)},
              .blocks = DivideUp(StoredEntries(sort, span), kThreads)});
    std::swap(runs, merged);
  }
  return runs;
}

}  // namespace

Argument AddSort(const Sort& sort, LaunchList& list) {
  return AddLaunches(sort, Argument::Null("i64"), list);
}

void AddSortOfPlaces(const Sort& sort, LaunchList& list) {
  AddLaunches(sort, Argument::Output("i64"), list);
}

}  // namespace apcc::cuda::indexing
