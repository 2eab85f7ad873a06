// What this machine, and the container that the process may be in, can give it.
#ifndef APCC_RUNTIME_CPU_BACKEND_MACHINE_H_
#define APCC_RUNTIME_CPU_BACKEND_MACHINE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace apcc::cpu {

// At least 1.
int AvailableCores();
// All that the process could ever have, whatever others hold now.
int64_t TotalMemoryBytes();
// The largest cache that a core has to itself.
int64_t CoreCacheBytes();
// "cpu" if the kernel does not tell.
std::string ProcessorName();

// These fail with ResourceExhausted. Asking first matters: Linux grants memory that it lacks and
// later kills the process, and std::thread reports a failure only by throwing.
absl::Status CheckMemoryIsAvailable(double bytes);
absl::Status CheckThreadsCanStart(int64_t threads);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_BACKEND_MACHINE_H_
