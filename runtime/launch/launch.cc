#include "runtime/launch/launch.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "runtime/launch/rendezvous.h"
#include "runtime/launch/signals.h"
#include "runtime/launch/spawn.h"
#include "runtime/launch/watchdog.h"
#include "support/errors.h"
#include "support/exit_status.h"
#include "support/file.h"

namespace apcc::launch {
namespace {

// For MPI and the other libraries to close, once the job has succeeded.
constexpr absl::Duration kClosingTime = absl::Seconds(30);

[[noreturn]] void ExitWith(const absl::Status& error, const Options& options) {
  options.show_error(error);
  std::exit(ExitStatusOf(error));
}

void SetNcclVariables(const Identity& identity, bool share_gpus) {
  const auto set_default = [](const char* name, const char* value) { setenv(name, value, 0); };
  // NCCL would else listen on an interface that other hosts reach.
  if (identity.is_on_one_host) set_default("NCCL_SOCKET_IFNAME", "lo");
  if (!share_gpus) return;
  // It refuses two ranks on one GPU only if they are on one host as well.
  setenv("NCCL_HOSTID", absl::StrCat("apcc-rank-", identity.rank).c_str(), /*overwrite=*/1);
  set_default("NCCL_NET", "Socket");
  set_default("NCCL_P2P_DISABLE", "1");
  set_default("NCCL_SHM_DISABLE", "1");
  set_default("NCCL_NVLS_ENABLE", "0");
}

absl::StatusOr<Watchdog::Options> Supervision(const Identity& identity, const Options& options) {
  Watchdog::Options supervision{.show_error = options.show_error};
  if (identity.launcher == Launcher::kApcc) {
    // Nothing else would end a stopped rank whose parent has been killed.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    supervision.launcher = identity.parent;
    return supervision;
  }
  if (identity.ends_with_parent) supervision.launcher = getppid();
  const absl::Duration linger =
      identity.launcher == Launcher::kMpiexec ? kGrace : absl::ZeroDuration();
  ABSL_ASSIGN_OR_RETURN(supervision.guard, Guard::Start(options.timeout + kGrace, linger));
  return supervision;
}

absl::StatusOr<mpi::Job*> JoinMpi(Identity& identity) {
  ABSL_ASSIGN_OR_RETURN(mpi::Job* const job, mpi::Job::Join());
  CatchSignals();
  if (identity.size == 0) identity.size = job->size();
  if (job->rank() == identity.rank && job->size() == identity.size) return job;
  return Invalid(
      NameOf(identity.launcher), " started this process as rank ", identity.rank, " of ",
      identity.size, ", but MPI takes it for rank ", job->rank(), " of ", job->size(), "; ",
      identity.launcher == Launcher::kSrun ? "try srun --mpi=pmi2"
                                           : "use the mpiexec that came with the MPI library");
}

// MPICH removes its shared memory only in MPI_Finalize, which a failed job never reaches.
void RemoveMpichFiles() {
  const std::string maps = ReadFile("/proc/self/maps").value_or("");
  for (std::string_view line : absl::StrSplit(maps, '\n')) {
    const size_t start = line.find(" /dev/shm/mpich_");
    if (start != std::string_view::npos) unlink(std::string(line.substr(start + 1)).c_str());
  }
}

class RankProcess {
 public:
  RankProcess(Identity identity, const Options& options, Watchdog::Options supervision)
      : identity_(std::move(identity)), options_(options), watchdog_(std::move(supervision)) {}

  [[noreturn]] void Run(Body body) {
    absl::Status status = Meet();
    if (!status.ok()) {
      options_.show_error(status);
      watchdog_.Exit(status);
    }
    status = Work(body);
    if (!status.ok()) peers_->FailHere(status);
    status = peers_->Finish();
    // The results are complete, whatever closing makes of it.
    if (status.ok() && mpi_ != nullptr) mpi_->Leave().IgnoreError();
    watchdog_.Exit(status);
  }

 private:
  absl::Status Meet() {
    const bool uses_mpi = options_.needs_mpi || identity_.launcher == Launcher::kMpiexec;
    if (uses_mpi) {
      LimitMeeting(options_.timeout,
                   "in MPI_Init, which waits for every process of the job; look for "
                   "one that failed or never started");
      ABSL_ASSIGN_OR_RETURN(mpi_, JoinMpi(identity_));
    }
    // The control plane gives up first, with a better message, unless a library holds it up.
    LimitMeeting(options_.timeout + kGrace, "looking for rank 0");
    Membership membership{
        .self = {identity_.token, identity_.rank, identity_.size, DescribeProcess()},
        .timeout = options_.timeout,
        .is_hurried =
            identity_.launcher == Launcher::kMpiexec || identity_.launcher == Launcher::kSrun,
        .announce = [this](const Verdict& verdict) { Announce(verdict); }};
    ABSL_ASSIGN_OR_RETURN(peers_, uses_mpi ? MeetThrough(*mpi_, identity_, std::move(membership))
                                           : MeetAtAddress(identity_, membership));
    watchdog_.Attach(*peers_);
    return absl::OkStatus();
  }

  void LimitMeeting(absl::Duration time, std::string_view place) {
    watchdog_.SetMeetingDeadline(
        time, absl::DeadlineExceededError(absl::StrCat("rank ", identity_.rank, " gave up after ",
                                                       FormatDuration(time), " ", place)));
  }

  absl::Status Work(Body body) {
    SetNcclVariables(identity_, options_.share_gpus);
    ABSL_RETURN_IF_ERROR(peers_->AllGather("").status());
    Job job{identity_, *peers_, mpi_, options_.share_gpus};
    try {
      return body(job);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("this machine is out of memory");
    }
  }

  void Announce(const Verdict& verdict) {
    watchdog_.SetFinalDeadline(
        verdict.status.ok() ? std::min(kClosingTime, options_.timeout) : kGrace, verdict.status);
    // apcc's own children share one terminal, but other launchers may keep a log for each rank.
    const bool is_shown = verdict.is_relayed && identity_.launcher == Launcher::kApcc;
    if (!verdict.status.ok() && !is_shown) options_.show_error(verdict.status);
  }

  Identity identity_;
  const Options& options_;
  Watchdog watchdog_;
  mpi::Job* mpi_ = nullptr;
  std::unique_ptr<ControlPlane> peers_;
};

}  // namespace

void RunAsRank(Identity identity, const Options& options, Body body) {
  Options tidying = options;
  tidying.show_error = [&](const absl::Status& error) {
    // First, since mpiexec may kill this process as soon as it has spoken.
    RemoveMpichFiles();
    options.show_error(error);
  };
  absl::StatusOr<Watchdog::Options> supervision = Supervision(identity, tidying);
  if (!supervision.ok()) ExitWith(supervision.status(), options);
  RankProcess(std::move(identity), tidying, *std::move(supervision)).Run(body);
}

void StartRanks(int64_t count, const Options& options) {
  const absl::StatusOr<Ending> ending = SpawnRanks(count, options.timeout);
  if (!ending.ok()) ExitWith(ending.status(), options);
  if (ending->signal) DieOf(*ending->signal);
  if (!ending->error.ok()) options.show_error(ending->error);
  std::exit(ending->exit_status);
}

void RunRanks(int64_t count, const Options& options, Body body) {
  absl::StatusOr<std::optional<Identity>> identity = FindIdentity(CurrentEnvironment());
  if (!identity.ok()) ExitWith(identity.status(), options);
  if (identity->has_value()) RunAsRank(**std::move(identity), options, body);
  StartRanks(count, options);
}

}  // namespace apcc::launch
