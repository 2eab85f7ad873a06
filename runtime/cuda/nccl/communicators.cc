#include "runtime/cuda/nccl/communicators.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "support/errors.h"

namespace apcc::cuda::nccl {
namespace {

// An abort can wait for good for a dead rank of its node, and the job has failed in any case.
constexpr absl::Duration kAbortLimit = absl::Seconds(5);

// A launch takes microseconds, but connecting peers takes seconds.
absl::Status WaitUntil(absl::FunctionRef<absl::StatusOr<bool>()> done) {
  constexpr absl::Duration kBusyTime = absl::Microseconds(200);
  constexpr absl::Duration kLongestSleep = absl::Milliseconds(5);
  const absl::Time start = absl::Now();
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const bool finished, done());
    if (finished) return absl::OkStatus();
    if (const absl::Duration waited = absl::Now() - start; waited < kBusyTime) {
      std::this_thread::yield();
    } else {
      absl::SleepFor(std::min(waited / 4, kLongestSleep));
    }
  }
}

bool WaitFor(const std::future<void>& future, absl::Time deadline) {
  const absl::Duration left = std::clamp(deadline - absl::Now(), {}, absl::Hours(24));
  return future.wait_for(absl::ToChronoNanoseconds(left)) == std::future_status::ready;
}

using Ranks = std::vector<std::shared_ptr<RankCommunicators>>;

// One thread must act for several devices in one group, or each would wait for the next.
absl::Status ForMembers(const Ranks& ranks, const Team& team,
                        absl::FunctionRef<absl::Status(RankCommunicators&)> call) {
  return InGroup([&]() -> absl::Status {
    for (const auto& rank : ranks) {
      if (std::ranges::find(team.ranks, rank->rank()) == team.ranks.end()) continue;
      ABSL_RETURN_IF_ERROR(rank->device().MakeCurrent());
      ABSL_RETURN_IF_ERROR(call(*rank));
    }
    return absl::OkStatus();
  });
}

// ncclCommDestroy blocks even in non-blocking mode, so it has a thread that can be left behind.
std::future<void> StartDestroying(Ranks ranks, std::vector<Team> teams) {
  std::promise<void> finished;
  std::future<void> future = finished.get_future();
  std::thread([ranks = std::move(ranks), teams = std::move(teams),
               finished = std::move(finished)]() mutable {
    for (const Team& team : teams) {
      ForMembers(ranks, team, [&](RankCommunicators& rank) {
        return APCC_NCCL_STATUS(ncclCommDestroy, rank.handles().at(team));
      }).IgnoreError();
    }
    ranks.clear();
    finished.set_value();
  }).detach();
  return future;
}

}  // namespace

absl::Status RankCommunicators::Run(ncclComm_t handle, absl::FunctionRef<absl::Status()> calls) {
  {
    const std::scoped_lock lock(mutex_);
    ABSL_RETURN_IF_ERROR(CheckNotAborted());
    busy_ = handle;
    ABSL_RETURN_IF_ERROR(InGroup(calls));
  }
  return WaitUntil([&]() -> absl::StatusOr<bool> {
    const std::scoped_lock lock(mutex_);
    // Until then, a thread of NCCL's may still use the stream.
    if (closed_) return CheckNotAborted();
    ABSL_ASSIGN_OR_RETURN(const bool ready, IsReady(handle));
    if (ready) busy_ = nullptr;
    return ready;
  });
}

absl::Status RankCommunicators::Poll() {
  // Whoever holds the lock will see the error, or the next poll will.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || closed_) return absl::OkStatus();
  for (const auto& [team, handle] : handles_) {
    ABSL_RETURN_IF_ERROR(IsReady(handle).status()) << "between " << team.Describe();
  }
  return absl::OkStatus();
}

void RankCommunicators::Abort() {
  if (aborted_.exchange(true)) return;
  std::thread([self = shared_from_this()]() mutable {
    self->AbortAll();
    std::promise<void> finished = std::move(self->abort_finished_);
    self.reset();
    finished.set_value();
  }).detach();
}

absl::Status RankCommunicators::CheckNotAborted() const {
  return aborted_ ? absl::CancelledError("the transport was aborted") : absl::OkStatus();
}

// In a group, each call only tells its kernels to quit and joins its communicator's thread. The end
// of the group frees memory, which waits for every kernel of the device and for captured graphs.
void RankCommunicators::AbortAll() {
  if (handles_.empty()) return;
  device_->MakeCurrent().IgnoreError();
  InGroup([&] {
    const std::scoped_lock lock(mutex_);
    for (const auto& [team, handle] : handles_) {
      if (handle != busy_) library().ncclCommAbort(handle);
    }
    // Last, since its thread may be held up in the driver by another's kernel.
    if (busy_ != nullptr) library().ncclCommAbort(busy_);
    closed_ = true;
    return absl::OkStatus();
  }).IgnoreError();
}

Communicators::~Communicators() {
  if (const absl::Time deadline = absl::Now() + timeout_; Finalize(deadline).ok()) {
    const std::future<void> destroyed = StartDestroying(ranks_, std::move(teams_));
    while (!WaitFor(destroyed, absl::Now() + absl::Milliseconds(50))) {
      if (absl::Now() > deadline || !peers_.status().ok()) return;
    }
    return;
  }
  for (const auto& rank : ranks_) rank->Abort();
  const absl::Time deadline = absl::Now() + kAbortLimit;
  for (const auto& rank : ranks_) WaitFor(rank->abort_outcome_, deadline);
}

RankCommunicators& Communicators::AddRank(int64_t rank, std::shared_ptr<Device> device) {
  return *ranks_.emplace_back(std::make_shared<RankCommunicators>(rank, std::move(device)));
}

absl::Status Communicators::Open(const std::map<Team, std::string>& teams) {
  for (const auto& [team, id] : teams) {
    const absl::Status status = Open(team, id, absl::Now() + timeout_);
    if (status.ok()) {
      teams_.push_back(team);
      continue;
    }
    for (const auto& rank : ranks_) rank->Abort();
    return Within(status, "NCCL could not join ", team.Describe());
  }
  return absl::OkStatus();
}

absl::Status Communicators::Open(const Team& team, const std::string& id, absl::Time deadline) {
  ncclUniqueId unique = {};
  std::memcpy(&unique, id.data(), std::min(id.size(), sizeof(unique)));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ABSL_RETURN_IF_ERROR(ForMembers(ranks_, team, [&](RankCommunicators& rank) {
    const auto place = std::ranges::find(team.ranks, rank.rank()) - team.ranks.begin();
    // It stays null if the call fails, which ncclCommAbort allows.
    return APCC_NCCL_STATUS(ncclCommInitRankConfig, &rank.handles_[team], team.ranks.size(), unique,
                            place, &config);
  }));
  return Await(team, deadline);
}

absl::Status Communicators::Finalize(absl::Time deadline) {
  for (const auto& rank : ranks_) {
    ABSL_RETURN_IF_ERROR(rank->CheckNotAborted());
    ABSL_RETURN_IF_ERROR(rank->Poll());
  }
  for (const Team& team : teams_) {
    ABSL_RETURN_IF_ERROR(peers_.status());
    ABSL_RETURN_IF_ERROR(ForMembers(ranks_, team, [&](RankCommunicators& rank) {
      return APCC_NCCL_STATUS(ncclCommFinalize, rank.handles_.at(team));
    }));
    ABSL_RETURN_IF_ERROR(Await(team, deadline));
  }
  return absl::OkStatus();
}

absl::Status Communicators::Await(const Team& team, absl::Time deadline) const {
  return WaitUntil([&]() -> absl::StatusOr<bool> {
    bool all_ready = true;
    for (const auto& rank : ranks_) {
      const auto found = rank->handles_.find(team);
      if (found == rank->handles_.end()) continue;
      ABSL_ASSIGN_OR_RETURN(const bool ready, IsReady(found->second));
      all_ready = all_ready && ready;
    }
    if (all_ready) return true;
    ABSL_RETURN_IF_ERROR(peers_.status());
    if (absl::Now() < deadline) return false;
    return absl::DeadlineExceededError(absl::StrCat(
        "not all came within ", absl::FormatDuration(timeout_),
        "; NCCL_DEBUG=INFO shows how far each got, and NCCL_SOCKET_IFNAME chooses the network"));
  });
}

}  // namespace apcc::cuda::nccl
