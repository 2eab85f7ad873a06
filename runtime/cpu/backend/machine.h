// What this machine, and the container that the process may be in, can give it.
#ifndef APCC_RUNTIME_CPU_BACKEND_MACHINE_H_
#define APCC_RUNTIME_CPU_BACKEND_MACHINE_H_

#include <cstdint>

#include "absl/status/status.h"

namespace apcc::cpu {

// At least 1.
int AvailableCores();

// These fail with ResourceExhausted. Asking first matters: Linux grants memory that it lacks and
// later kills the process, and std::thread reports a failure only by throwing.
absl::Status CheckMemoryIsAvailable(double bytes);
absl::Status CheckThreadsCanStart(int64_t threads);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_BACKEND_MACHINE_H_
