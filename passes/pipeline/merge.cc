#include "passes/pipeline/merge.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <optional>
#include <queue>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "support/errors.h"

namespace apcc::pipeline {
namespace {

// A micro-batch's forward work in all chunks of a worker. Small numbers divide it.
constexpr int64_t kForwardTicks = int64_t{720720} << 12;
// Only breaks ties. Where two neighbours are ready to send to each other at once, they then take
// turns to go first, which halves the time that either waits.
constexpr int64_t kTransferTicks = 1;

class Simulation {
 public:
  Simulation(const Problem& problem, const Table& table, const std::vector<Transfer>& delays)
      : problem_(problem),
        table_(table),
        chunks_(ChunksByWorker(problem)),
        links_(problem.chunks.size()),
        workers_(table.size()),
        states_(EntryCount(problem)),
        arrivals_(EntryCount(problem)) {
    for (int i = 0; i < std::ssize(problem.transfers); ++i) Connect({problem.transfers[i], i});
    for (const Transfer& delay : delays) Connect({delay, std::nullopt});
    // The nearest chunk needs its values first.
    for (Links& links : links_) {
      std::ranges::stable_sort(links.out, {}, [](const Link& link) {
        return std::abs(link.transfer.to - link.transfer.from);
      });
    }
    splits_backward_ = std::ranges::any_of(std::views::join(table), [](const Entry& entry) {
      return entry.work == Work::kWeightGradient;
    });
  }

  absl::StatusOr<std::vector<Call>> Run() {
    for (int worker = 0; worker < std::ssize(workers_); ++worker) TryToStart(worker);
    while (!running_.empty()) {
      const auto [time, worker] = running_.top();
      running_.pop();
      Finish(worker);
      if (problem_.overlaps || running_.empty() || running_.top().first > time) Exchange(time);
    }
    for (int worker = 0; worker < std::ssize(workers_); ++worker) {
      if (workers_[worker].next < table_[worker].size()) return Cycle(worker);
    }
    return std::move(calls_);
  }

 private:
  enum class State : uint8_t { kWaiting, kEnded, kSent };
  struct Link {
    Transfer transfer;
    // In Problem.transfers.
    std::optional<int> index;
  };
  struct Links {
    std::vector<Link> in;
    std::vector<Link> out;
  };
  struct Worker {
    size_t next = 0;
    bool is_running = false;
    int64_t computes_until = 0;
    int64_t transfers_until = 0;
  };

  void Connect(const Link& link) {
    links_[link.transfer.from].out.push_back(link);
    links_[link.transfer.to].in.push_back(link);
  }

  int WorkerOf(int chunk) const { return problem_.chunks[chunk].worker; }
  const Entry& Next(int worker) const { return table_[worker][workers_[worker].next]; }
  State StateOf(const Entry& entry) const { return states_[EntryIndex(problem_, entry)]; }

  // Something that `entry` needs, and does not have yet.
  std::optional<Entry> Obstacle(const Entry& entry) const {
    if (entry.work != Work::kForward) {
      Entry before = entry;
      before.work = entry.work == Work::kBackward ? Work::kForward : Work::kBackward;
      if (StateOf(before) == State::kWaiting) return before;
    }
    for (const Link& link : links_[entry.chunk].in) {
      const Entry source{entry.work, link.transfer.from, entry.microbatch};
      if (link.transfer.work == entry.work && StateOf(source) != State::kSent) return source;
    }
    return std::nullopt;
  }

  bool CanStart(int worker) const {
    return workers_[worker].next < table_[worker].size() && !Obstacle(Next(worker));
  }

  void TryToStart(int worker) {
    Worker& state = workers_[worker];
    if (state.is_running || !CanStart(worker)) return;
    const Entry& entry = Next(worker);
    const bool is_long = entry.work == Work::kBackward && !splits_backward_ && problem_.overlaps;
    state.is_running = true;
    state.computes_until = std::max(state.computes_until, arrivals_[EntryIndex(problem_, entry)]) +
                           (is_long ? 2 : 1) * (kForwardTicks / std::ssize(chunks_[worker]));
    running_.emplace(state.computes_until, worker);
  }

  void Finish(int worker) {
    // Virtual stages join the workers in a ring, which stalls unless all go through the kinds of
    // work in phase. So without overlap, a worker does one of each kind between two exchanges.
    const bool in_phase = !problem_.overlaps && chunks_[worker].size() > 1;
    do {
      const Entry& entry = unsent_.emplace_back(Next(worker));
      ++workers_[worker].next;
      states_[EntryIndex(problem_, entry)] = State::kEnded;
      calls_.push_back({false, entry.chunk, entry.work, entry.microbatch});
    } while (in_phase && CanStart(worker) && Next(worker).work > unsent_.back().work);
    workers_[worker].is_running = false;
  }

  void Exchange(int64_t time) {
    const size_t first = calls_.size();
    for (const Entry& entry : unsent_) {
      states_[EntryIndex(problem_, entry)] = State::kSent;
      for (const Link& link : links_[entry.chunk].out) {
        if (link.transfer.work == entry.work) Send(link, entry.microbatch, time);
      }
    }
    if (!problem_.overlaps) SortIntoRounds(absl::MakeSpan(calls_).subspan(first));
    for (const Entry& entry : unsent_) {
      for (const Link& link : links_[entry.chunk].out) TryToStart(WorkerOf(link.transfer.to));
      TryToStart(WorkerOf(entry.chunk));
    }
    unsent_.clear();
  }

  void Send(const Link& link, int microbatch, int64_t time) {
    const Transfer& transfer = link.transfer;
    if (link.index) calls_.push_back({true, *link.index, transfer.work, microbatch});
    if (link.index && problem_.overlaps) {
      int64_t& sender = workers_[WorkerOf(transfer.from)].transfers_until;
      int64_t& receiver = workers_[WorkerOf(transfer.to)].transfers_until;
      time = std::max({time, sender, receiver}) + kTransferTicks;
      sender = time;
      receiver = time;
    }
    int64_t& arrival = arrivals_[EntryIndex(problem_, {transfer.work, transfer.to, microbatch})];
    arrival = std::max(arrival, time);
  }

  // No worker has two transfers in a round. In the order of the workers, each transfer would wait
  // for the one before it, all along the pipeline.
  void SortIntoRounds(absl::Span<Call> transfers) const {
    absl::flat_hash_set<std::pair<int, size_t>> taken;
    std::vector<std::vector<Call>> rounds;
    for (const Call& call : transfers) {
      const int from = WorkerOf(problem_.transfers[call.index].from);
      const int to = WorkerOf(problem_.transfers[call.index].to);
      size_t round = 0;
      while (taken.contains({from, round}) || taken.contains({to, round})) ++round;
      taken.insert({{from, round}, {to, round}});
      if (round == rounds.size()) rounds.emplace_back();
      rounds[round].push_back(call);
    }
    std::ranges::copy(std::views::join(rounds), transfers.begin());
  }

  absl::Status Cycle(int worker) const {
    const auto awaited = [&](int stuck) { return WorkerOf(Obstacle(Next(stuck))->chunk); };
    // Those that only wait for the cycle are left behind.
    for (size_t i = 0; i < workers_.size(); ++i) worker = awaited(worker);
    std::string text;
    for (int row = worker; text.empty() || row != worker; row = awaited(row)) {
      absl::StrAppend(&text, text.empty() ? "" : "; ", "row ", row, " stops at '",
                      EntryText(problem_, Next(row)), "', which needs '",
                      EntryText(problem_, *Obstacle(Next(row))), "' of row ", awaited(row));
    }
    return Invalid("pipeline.table would deadlock: ", text);
  }

  const Problem& problem_;
  const Table& table_;
  const std::vector<std::vector<int>> chunks_;
  bool splits_backward_ = false;
  std::vector<Links> links_;
  std::vector<Worker> workers_;
  // By EntryIndex: how far it is, and when the last of its values arrives.
  std::vector<State> states_;
  std::vector<int64_t> arrivals_;
  // When a worker's work ends, and the worker.
  using Ending = std::pair<int64_t, int>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> running_;
  std::vector<Entry> unsent_;
  std::vector<Call> calls_;
};

}  // namespace

absl::StatusOr<std::vector<Call>> Merge(const Problem& problem, const Table& table,
                                        const std::vector<Transfer>& delays) {
  return Simulation(problem, table, delays).Run();
}

}  // namespace apcc::pipeline
