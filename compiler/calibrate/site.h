// Where calibration runs: the hosts and ranks of this process or launch, and how long it may take.
#ifndef APCC_COMPILER_CALIBRATE_SITE_H_
#define APCC_COMPILER_CALIBRATE_SITE_H_

#include <cstdint>

#include "runtime/session_options.h"

namespace apcc::calibration {

struct Site {
  // As rig.h reads them. With no threads, ranks share the cores.
  runtime::SessionOptions options;
  // A host's ranks are consecutive.
  int64_t hosts = 1;
  int64_t ranks_per_host = 1;
  // For timing probes, not counting the time to prepare them.
  double seconds = 0;

  int64_t ranks() const { return hosts * ranks_per_host; }
};

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_SITE_H_
