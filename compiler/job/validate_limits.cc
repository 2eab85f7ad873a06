#include "compiler/job/validate_limits.h"

#include <cmath>

#include "support/errors.h"

namespace apcc {

absl::Status ValidateLimits(const proto::Job& job) {
  if (job.has_memory_bytes() && job.memory_bytes() < 1) {
    return Invalid("the memory limit is ", job.memory_bytes(), " bytes; it must be positive");
  }
  if (job.has_bucket_bytes() && job.bucket_bytes() < 0) {
    return Invalid("the bucket size is ", job.bucket_bytes(), " bytes; it cannot be negative");
  }
  if (job.has_network_gbps() &&
      !(job.network_gbps() > 0 && std::isfinite(job.network_gbps() * kBytesPerGigabit))) {
    return Invalid("the network bandwidth is ", job.network_gbps(),
                   " Gb/s; it must be positive and finite");
  }
  return absl::OkStatus();
}

}  // namespace apcc
