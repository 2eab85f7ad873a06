// The two sides of the control plane: the hub, which is rank 0, and a member, which is any other.
#ifndef APCC_RUNTIME_LAUNCH_ROLE_H_
#define APCC_RUNTIME_LAUNCH_ROLE_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "runtime/launch/connection.h"
#include "runtime/launch/own_state.h"
#include "runtime/launch/stopwatch.h"

namespace apcc::launch {

// How a job has ended.
struct Verdict {
  absl::Status status;
  // If so, rank 0 has announced the same.
  bool is_relayed = false;
};

struct Membership {
  Hello self;
  // For the others to arrive, for a sign of life, and for progress anywhere in the job.
  absl::Duration timeout = absl::Minutes(10);
  // Announce a death without waiting to learn where the survivors are held up. It is for launchers
  // that are about to kill them.
  bool is_hurried = false;
  // Called once, on the control plane's thread. The hub calls it before any member does.
  std::function<void(const Verdict&)> announce = [](const Verdict&) {};

  // The hub reads at most a few thousand heartbeats in a second.
  absl::Duration heartbeat() const {
    return std::min(std::max(absl::Milliseconds(100), absl::Seconds(self.size) / 2500),
                    timeout / 8);
  }
  // By then, every rank has told how a fault has affected it.
  absl::Duration settling_time() const { return 2 * heartbeat() + 4 * kTick; }
};

// What ControlPlane and its role share. All but `own` and `poller` is under ControlPlane's lock.
struct Shared {
  const Membership membership;
  const Poller poller;
  OwnState own;
  // By a Stopwatch.
  absl::Duration now;
  // Data, by the rank that sent it.
  std::map<int64_t, std::deque<std::string>> inboxes;
  std::optional<absl::Status> verdict;

  void Conclude(const Verdict& conclusion) {
    verdict = conclusion.status;
    membership.announce(conclusion);
  }
};

class Role {
 public:
  virtual ~Role() = default;

  // To a rank that has arrived. A member can reach only the hub.
  virtual void Send(int64_t rank, Frame frame) = 0;
  // For an id that the poller gave.
  virtual void OnReady(uint64_t id) = 0;
  virtual void OnTick() = 0;
  // There is a verdict, and no one else needs this process to learn it.
  virtual bool is_done() const = 0;
};

std::unique_ptr<Role> MakeHub(Descriptor listener, Shared& shared);
// On a connection over which the hub has welcomed this rank.
std::unique_ptr<Role> MakeMember(Connection hub, std::string hub_process, Shared& shared);

// Tries all of the hub's `hosts` at once, again and again until the timeout.
absl::StatusOr<std::unique_ptr<Role>> JoinHub(const std::vector<std::string>& hosts, int port,
                                              Shared& shared);

}  // namespace apcc::launch

#endif  // APCC_RUNTIME_LAUNCH_ROLE_H_
