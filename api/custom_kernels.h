// Makes the runtime's tasks of the caller's kernels.
#ifndef APCC_API_CUSTOM_KERNELS_H_
#define APCC_API_CUSTOM_KERNELS_H_

#include "apcc/session.h"
#include "runtime/custom_preparer.h"

namespace apcc::api {

runtime::CustomPreparer PreparerOf(const SessionOptions& options, int64_t world_size);

}  // namespace apcc::api

#endif  // APCC_API_CUSTOM_KERNELS_H_
