#include "compiler/estimate/contention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace apcc {
namespace {

using plan::Task;
using plan::Timeline;

struct Stream {
  int rank_class = 0;
  // In the class's timeline.
  std::vector<int> tasks;
  size_t next = 0;
  // The streams that wait for this one to move.
  std::vector<int> waiters;

  // The rest describes its next task, while that runs. Rates are shares of the speed alone.
  bool is_running = false;
  Demand demand;
  double own_rate = 1;
  // The least of its own and its partners'.
  double rate = 1;
  // At `since`, it had `remaining` seconds to go at full speed.
  double since = 0;
  double remaining = 0;

  bool done() const { return next == tasks.size(); }
  bool HasReached(int task) const { return done() || tasks[next] >= task; }
  bool IsRunning(int task) const { return is_running && tasks[next] == task; }
  double Finish() const { return rate > 0 ? since + remaining / rate : HUGE_VAL; }
};

using Running = absl::InlinedVector<Stream*, 4>;

// Whoever asks for less than an equal part gets it, and the others divide the rest.
void ShareFairly(Running running, double Demand::* resource) {
  std::ranges::sort(running, {}, [&](const Stream* stream) { return stream->demand.*resource; });
  double left = 1;
  for (size_t i = 0; i < running.size(); ++i) {
    const double asked = running[i]->demand.*resource;
    const double part = left / static_cast<double>(running.size() - i);
    if (asked <= part) {
      left -= asked;
      continue;
    }
    for (size_t j = i; j < running.size(); ++j) {
      running[j]->own_rate = std::min(running[j]->own_rate, part / (running[j]->demand.*resource));
    }
    return;
  }
}

void SetOwnRates(const Running& running, double overlap_slowdown) {
  for (Stream* stream : running) stream->own_rate = 1;
  if (running.size() < 2) return;
  for (auto resource : {&Demand::kernels, &Demand::local_link, &Demand::network}) {
    ShareFairly(running, resource);
  }
  for (Stream* stream : running) {
    double beside = 0;
    for (const Stream* other : running) beside += other != stream ? other->demand.collectives : 0;
    // Beside a passage's own collectives, its kernels have already paid.
    const double exposed = std::min(stream->demand.kernels, 1 - stream->demand.collectives);
    stream->own_rate *= 1 - overlap_slowdown * std::min(beside, 1.0) * std::max(exposed, 0.0);
  }
}

class Simulator {
 public:
  using DemandOf = absl::FunctionRef<Demand(const plan::RankProgram&, const Task&)>;

  Simulator(std::vector<Timeline>& timelines, absl::Span<const double> overlap_slowdowns,
            DemandOf demand_of)
      : timelines_(timelines), overlap_slowdowns_(overlap_slowdowns), demand_of_(demand_of) {
    for (int c = 0; c < std::ssize(timelines); ++c) {
      first_stream_.push_back(static_cast<int>(streams_.size()));
      streams_.resize(streams_.size() + timelines[c].program->streams, {.rank_class = c});
      for (int i = 0; i < std::ssize(timelines[c].tasks); ++i) {
        streams_[StreamOf(c, i)].tasks.push_back(i);
      }
    }
    for (int s = 0; s < std::ssize(streams_); ++s) woken_.push_back(s);
  }

  // Returns whether all streams came to their ends.
  bool Run() {
    for (;;) {
      while (!woken_.empty()) {
        const int stream = woken_.back();
        woken_.pop_back();
        Advance(stream);
      }
      Rebalance();
      if (finishes_.empty()) return std::ranges::all_of(streams_, &Stream::done);
      // All that finish at one moment go together, so that their order changes no rounding.
      now_ = finishes_.top().first;
      while (!finishes_.empty() && finishes_.top().first == now_) {
        const int s = finishes_.top().second;
        finishes_.pop();
        if (streams_[s].is_running && streams_[s].Finish() == now_) Stop(s);
      }
    }
  }

 private:
  int StreamOf(int rank_class, int task) const {
    return first_stream_[rank_class] + timelines_[rank_class].tasks[task].instruction->stream;
  }
  Task& NextTask(const Stream& stream) const {
    return timelines_[stream.rank_class].tasks[stream.tasks[stream.next]];
  }

  // The stream that must move before the task can start.
  std::optional<int> Blocker(int rank_class, const Task& task) const {
    if (task.awaited) {
      const int theirs = StreamOf(rank_class, *task.awaited);
      if (!streams_[theirs].HasReached(*task.awaited + 1)) return theirs;
    }
    for (const Task::Partner& partner : task.partners) {
      const int theirs = StreamOf(partner.rank_class, partner.task);
      if (!streams_[theirs].HasReached(partner.task)) return theirs;
    }
    return std::nullopt;
  }

  // Starts the stream's next task that takes time, if nothing holds it up.
  void Advance(int s) {
    Stream& stream = streams_[s];
    while (!stream.done() && !stream.is_running) {
      Task& task = NextTask(stream);
      if (const std::optional<int> blocker = Blocker(stream.rank_class, task)) {
        streams_[*blocker].waiters.push_back(s);
        return;
      }
      task.start = now_;
      stream.demand = demand_of_(*timelines_[stream.rank_class].program, task);
      if (stream.demand.seconds == 0) {
        Pass(stream);
        continue;
      }
      stream.is_running = true;
      stream.own_rate = stream.rate = 1;
      stream.since = now_;
      stream.remaining = stream.demand.seconds;
      finishes_.emplace(stream.Finish(), s);
      changed_classes_.push_back(stream.rank_class);
      stale_.push_back(s);
    }
  }

  void Stop(int s) {
    Stream& stream = streams_[s];
    if (stream.own_rate < 1) MarkPartnersStale(stream);
    stream.is_running = false;
    changed_classes_.push_back(stream.rank_class);
    Pass(stream);
    woken_.push_back(s);
  }

  void Pass(Stream& stream) {
    NextTask(stream).finish = now_;
    ++stream.next;
    woken_.insert(woken_.end(), stream.waiters.begin(), stream.waiters.end());
    stream.waiters.clear();
  }

  void MarkPartnersStale(const Stream& stream) {
    for (const Task::Partner& partner : NextTask(stream).partners) {
      stale_.push_back(StreamOf(partner.rank_class, partner.task));
    }
  }

  void Rebalance() {
    for (int rank_class : Distinct(changed_classes_)) ShareRank(rank_class);
    changed_classes_.clear();
    for (int s : Distinct(stale_)) {
      if (streams_[s].is_running) UpdateRate(s);
    }
    stale_.clear();
  }

  static const std::vector<int>& Distinct(std::vector<int>& numbers) {
    std::ranges::sort(numbers);
    numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
    return numbers;
  }

  void ShareRank(int rank_class) {
    Running running;
    absl::InlinedVector<double, 4> before;
    for (int i = 0; i < timelines_[rank_class].program->streams; ++i) {
      Stream& stream = streams_[first_stream_[rank_class] + i];
      if (!stream.is_running) continue;
      running.push_back(&stream);
      before.push_back(stream.own_rate);
    }
    SetOwnRates(running, overlap_slowdowns_[rank_class]);
    for (size_t i = 0; i < running.size(); ++i) {
      if (running[i]->own_rate == before[i]) continue;
      stale_.push_back(static_cast<int>(running[i] - streams_.data()));
      MarkPartnersStale(*running[i]);
    }
  }

  void UpdateRate(int s) {
    Stream& stream = streams_[s];
    double rate = stream.own_rate;
    for (const Task::Partner& partner : NextTask(stream).partners) {
      const Stream& theirs = streams_[StreamOf(partner.rank_class, partner.task)];
      if (theirs.IsRunning(partner.task)) rate = std::min(rate, theirs.own_rate);
    }
    if (rate == stream.rate) return;
    stream.remaining = std::max(0.0, stream.remaining - (now_ - stream.since) * stream.rate);
    stream.since = now_;
    stream.rate = rate;
    if (rate > 0) finishes_.emplace(stream.Finish(), s);
  }

  std::vector<Timeline>& timelines_;
  absl::Span<const double> overlap_slowdowns_;
  DemandOf demand_of_;
  std::vector<Stream> streams_;
  // By class.
  std::vector<int> first_stream_;

  double now_ = 0;
  // A time and a stream. An entry is void once the stream's rate has changed.
  std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>>
      finishes_;
  // Streams that may be able to start a task.
  std::vector<int> woken_;
  // Classes on which a task has started or stopped, and streams whose rates may be out of date.
  std::vector<int> changed_classes_;
  std::vector<int> stale_;
};

}  // namespace

absl::Status SimulateContention(
    std::vector<Timeline>& timelines, absl::Span<const double> overlap_slowdowns,
    absl::FunctionRef<Demand(const plan::RankProgram&, const Task&)> demand_of) {
  if (Simulator(timelines, overlap_slowdowns, demand_of).Run()) return absl::OkStatus();
  // Times make no difference to a deadlock, and this one describes it.
  return plan::Simulate(timelines, [](const plan::RankProgram&, const Task&) { return 0.0; });
}

}  // namespace apcc
