// A tiny process beside a rank that another program launched, for what the rank cannot do itself.
//
// It kills a rank that stays stopped, which srun would leave until the job's time is up. And it
// holds a dead rank's descriptors open for a moment: MPICH's mpiexec kills all ranks as soon as one
// of them closes, before any could say which has died.
#ifndef APCC_RUNTIME_LAUNCH_GUARD_H_
#define APCC_RUNTIME_LAUNCH_GUARD_H_

#include <sys/types.h>

#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "runtime/launch/descriptor.h"

namespace apcc::launch {

class Guard {
 public:
  // Call it before any socket is opened that should close with this process. The guard kills this
  // process once it has not been fed for `patience`, and outlives it by `linger`.
  static absl::StatusOr<Guard> Start(absl::Duration patience, absl::Duration linger);

  void Feed() const;
  // Ends the guard at once. Call it last.
  void Dismiss() const;

 private:
  Guard(pid_t process, Descriptor pipe) : process_(process), pipe_(std::move(pipe)) {}

  pid_t process_;
  Descriptor pipe_;
};

}  // namespace apcc::launch

#endif  // APCC_RUNTIME_LAUNCH_GUARD_H_
