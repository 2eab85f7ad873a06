// One rank's part in a job of many processes, and how the ranks come to agree.
#ifndef APCC_RUNTIME_LAUNCH_JOB_H_
#define APCC_RUNTIME_LAUNCH_JOB_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/launch/control_plane.h"
#include "runtime/launch/identity.h"
#include "runtime/mpi/mpi.h"

namespace apcc::launch {

// Something that would silently give wrong results if it differed between ranks.
struct Fact {
  // Follows "the ranks disagree on".
  std::string what;
  std::string value;
};

struct Job {
  Identity identity;
  ControlPlane& peers;
  // Null unless MPI brought the ranks together.
  mpi::Job* mpi = nullptr;
  bool shares_gpus = false;

  int64_t rank() const { return peers.rank(); }
  int64_t size() const { return peers.size(); }

  // `activity` is a literal that follows "rank 2 is stalled", such as "reading the plan".
  void ReportProgress(const char* activity) const { peers.Report({activity}); }
  // Ends the job with a failure that is no one rank's, or names its ranks. Gives it back.
  absl::Status FailAll(absl::Status cause) const;

  // All ranks call these in turn.

  // Ends the job at the first fact that differs, naming the ranks.
  absl::Status Agree(absl::Span<const Fact> facts) const;
  // The ranks that give the same `key` as this one, ascending.
  absl::StatusOr<std::vector<int64_t>> RanksSharing(std::string_view key) const;
};

std::string HostName();
// Equal in processes that draw on the same memory and processors.
std::string HostKey();
// "process 4711 on node3".
std::string DescribeProcess();

}  // namespace apcc::launch

#endif  // APCC_RUNTIME_LAUNCH_JOB_H_
