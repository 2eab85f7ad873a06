#include "ir/plan/timeline.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/plan/names.h"

namespace apcc::plan {
namespace {

const Collective* CollectiveOf(const Task& task) {
  if (task.passage != nullptr) return nullptr;
  return std::get_if<Collective>(&task.instruction->operation);
}

// One peer of each class but the rank's own, whose ranks are always at the same task as it is.
std::vector<Task::Partner> PeersOf(const Collective& collective, const RankClasses& classes,
                                   int own_class) {
  std::vector<Task::Partner> peers;
  absl::flat_hash_set<std::pair<int, bool>> seen;
  auto add = [&](int64_t rank, bool receives) {
    const int rank_class = classes.class_of_rank[rank];
    if (rank_class != own_class && seen.emplace(rank_class, receives).second) {
      peers.push_back({.rank = rank, .rank_class = rank_class, .receives = receives});
    }
  };
  for (int64_t rank : collective.group) add(rank, false);
  if (IsExchange(collective.kind)) {
    for (const Message& message : collective.moves[0].sends) add(message.peer, true);
    for (const Message& message : collective.moves[0].receives) add(message.peer, false);
  }
  return peers;
}

absl::Status Unmatched(const RankProgram& program, const Task& task, const Task::Partner& peer) {
  const Collective& collective = *CollectiveOf(task);
  std::string missing = CollectiveName(collective.kind);
  if (collective.kind == proto::SEND_RECV) missing = peer.receives ? "receive" : "send";
  return absl::FailedPreconditionError(absl::StrCat(
      "rank ", program.rank, ": ", InstructionWithBuffer(program, *task.instruction),
      " has no matching ", missing, " on rank ", peer.rank, " (channel ", collective.channel, ")"));
}

class Simulator {
 public:
  using Seconds = absl::FunctionRef<double(const RankProgram&, const Task&)>;

  explicit Simulator(std::vector<Timeline>& timelines) : timelines_(timelines) {
    for (const Timeline& timeline : timelines) {
      streams_.emplace_back(timeline.program->streams);
      arrivals_.emplace_back(timeline.tasks.size());
      for (int i = 0; i < std::ssize(timeline.tasks); ++i) {
        streams_.back()[timeline.tasks[i].instruction->stream].tasks.push_back(i);
      }
    }
  }

  absl::Status Run(Seconds seconds) {
    std::vector<Place> places;
    for (int c = 0; c < std::ssize(streams_); ++c) {
      for (int s = 0; s < std::ssize(streams_[c]); ++s) places.emplace_back(c, s);
    }
    for (ready_.assign(places.begin(), places.end()); !ready_.empty(); ready_.pop_front()) {
      Advance(ready_.front(), seconds);
    }
    const auto stuck =
        std::ranges::find_if(places, [&](const Place& place) { return !At(place).done(); });
    return stuck == places.end() ? absl::OkStatus() : Deadlock(*stuck);
  }

 private:
  // A class and one of its streams.
  using Place = std::pair<int, int>;
  struct Stream {
    std::vector<int> tasks;
    size_t next = 0;
    // The streams that are held until this one moves.
    std::vector<Place> waiters;

    bool done() const { return next == tasks.size(); }
    bool HasReached(int task) const { return done() || tasks[next] >= task; }
    bool HasFinished(int task) const { return HasReached(task + 1); }
  };

  const Stream& At(const Place& place) const { return streams_[place.first][place.second]; }
  Place PlaceOf(int rank_class, int task) const {
    return {rank_class, timelines_[rank_class].tasks[task].instruction->stream};
  }

  // The stream of `task`, if there is one and it has not finished.
  std::optional<Place> Unfinished(int rank_class, std::optional<int> task) const {
    if (!task || At(PlaceOf(rank_class, *task)).HasFinished(*task)) return std::nullopt;
    return PlaceOf(rank_class, *task);
  }

  // The stream that must move before `task` of `rank_class` can start.
  std::optional<Place> Blocker(int rank_class, const Task& task) const {
    if (const auto place = Unfinished(rank_class, task.awaited)) return place;
    if (const auto place = Unfinished(rank_class, task.follows)) return place;
    for (const Task::Partner& partner : task.partners) {
      const Place theirs = PlaceOf(partner.rank_class, partner.task);
      if (!At(theirs).HasReached(partner.task)) return theirs;
      const std::optional<int> follows = timelines_[partner.rank_class].tasks[partner.task].follows;
      if (const auto place = Unfinished(partner.rank_class, follows)) return place;
    }
    return std::nullopt;
  }

  // Runs a stream as far as it can go.
  void Advance(Place place, Seconds seconds) {
    const int rank_class = place.first;
    Timeline& timeline = timelines_[rank_class];
    Stream& stream = streams_[rank_class][place.second];
    while (!stream.done()) {
      const int index = stream.tasks[stream.next];
      Task& task = timeline.tasks[index];
      if (const std::optional<Place> blocker = Blocker(rank_class, task)) {
        streams_[blocker->first][blocker->second].waiters.push_back(place);
        return;
      }
      task.start = arrivals_[rank_class][index];
      if (task.awaited) task.start = std::max(task.start, timeline.tasks[*task.awaited].finish);
      for (const Task::Partner& partner : task.partners) {
        task.start = std::max(task.start, arrivals_[partner.rank_class][partner.task]);
      }
      task.finish = task.start + seconds(*timeline.program, task);
      ++stream.next;
      if (!stream.done()) arrivals_[rank_class][stream.tasks[stream.next]] = task.finish;
      ready_.insert(ready_.end(), stream.waiters.begin(), stream.waiters.end());
      stream.waiters.clear();
    }
  }

  // Every stream that is stuck waits for another, so following them leads into a cycle.
  absl::Status Deadlock(Place place) const {
    std::vector<std::string> path;
    absl::flat_hash_map<Place, size_t> visited;
    while (visited.emplace(place, path.size()).second) {
      const Timeline& timeline = timelines_[place.first];
      const Task& task = timeline.tasks[At(place).tasks[At(place).next]];
      path.push_back(absl::StrCat("rank ", timeline.program->rank, ", stream ", place.second,
                                  " is held at ",
                                  InstructionWithBuffer(*timeline.program, *task.instruction)));
      place = Blocker(place.first, task).value_or(place);
    }
    return absl::FailedPreconditionError(
        absl::StrCat("deadlock, as each of these waits for the next and the last for the first: ",
                     absl::StrJoin(absl::MakeSpan(path).subspan(visited[place]), "; ")));
  }

  std::vector<Timeline>& timelines_;
  std::vector<std::vector<Stream>> streams_;
  std::deque<Place> ready_;
  // When each task's stream became free for it.
  std::vector<std::vector<double>> arrivals_;
};

}  // namespace

absl::StatusOr<std::vector<RankProgram>> ClassPrograms(const Plan& plan,
                                                       const RankClasses& classes) {
  std::vector<RankProgram> programs;
  for (int64_t rank : classes.representatives) {
    ABSL_ASSIGN_OR_RETURN(programs.emplace_back(), plan.Specialize(rank));
  }
  return programs;
}

std::vector<Timeline> Unroll(absl::Span<const RankProgram> programs, Phase phase) {
  std::vector<Timeline> timelines;
  for (const RankProgram& program : programs) {
    timelines.push_back(phase == Phase::kStartup ? UnrollOnce(program, program.startup)
                                                 : UnrollStep(program, {}));
  }
  return timelines;
}

std::vector<Timeline> Condense(absl::Span<const RankProgram> programs, const RankClasses& classes) {
  std::vector<Timeline> timelines;
  for (int c = 0; c < std::ssize(programs); ++c) {
    const auto meets_others = [&](const Collective& collective) {
      return !PeersOf(collective, classes, c).empty();
    };
    timelines.push_back(UnrollStep(programs[c], FindPassages(programs[c], meets_others)));
  }
  return timelines;
}

absl::Status FindPartners(const RankClasses& classes, std::vector<Timeline>& timelines) {
  // By class and channel.
  absl::flat_hash_map<std::pair<int, int>, std::vector<int>> uses;
  for (int c = 0; c < std::ssize(timelines); ++c) {
    for (int i = 0; i < std::ssize(timelines[c].tasks); ++i) {
      if (const Collective* collective = CollectiveOf(timelines[c].tasks[i])) {
        uses[{c, collective->channel}].push_back(i);
      }
    }
  }
  for (int c = 0; c < std::ssize(timelines); ++c) {
    absl::flat_hash_map<int, size_t> earlier_uses;
    absl::flat_hash_map<const Collective*, std::vector<Task::Partner>> peers;
    for (Task& task : timelines[c].tasks) {
      const Collective* collective = CollectiveOf(task);
      if (collective == nullptr) continue;
      const size_t nth = earlier_uses[collective->channel]++;
      const auto [known, is_new] = peers.try_emplace(collective);
      if (is_new) known->second = PeersOf(*collective, classes, c);
      task.partners = known->second;
      for (Task::Partner& partner : task.partners) {
        const std::vector<int>& theirs = uses[{partner.rank_class, collective->channel}];
        if (nth >= theirs.size()) return Unmatched(*timelines[c].program, task, partner);
        partner.task = theirs[nth];
      }
    }
  }
  return absl::OkStatus();
}

void SerializeCollectives(std::vector<Timeline>& timelines) {
  for (Timeline& timeline : timelines) {
    std::optional<int> last;
    for (int i = 0; i < std::ssize(timeline.tasks); ++i) {
      Task& task = timeline.tasks[i];
      if (CollectiveOf(task) != nullptr ||
          (task.passage != nullptr && task.passage->has_collectives)) {
        task.follows = std::exchange(last, i);
      }
    }
  }
}

absl::Status Simulate(std::vector<Timeline>& timelines,
                      absl::FunctionRef<double(const RankProgram&, const Task&)> seconds) {
  return Simulator(timelines).Run(seconds);
}

}  // namespace apcc::plan
