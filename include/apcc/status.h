// Errors are Abseil's. Its types differ between releases, and a linker would not notice.
#ifndef APCC_STATUS_H_
#define APCC_STATUS_H_

#include "absl/base/config.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#if !defined(ABSL_LTS_RELEASE_VERSION) || ABSL_LTS_RELEASE_VERSION != 20260526
#error "A file that includes apcc's headers needs Abseil LTS 20260526, which apcc's package brings."
#endif

#endif  // APCC_STATUS_H_
