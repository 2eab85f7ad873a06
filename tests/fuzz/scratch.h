// What every fuzzer needs: files to give a loader, and a verdict on how that failed.
#ifndef APCC_TESTS_FUZZ_SCRATCH_H_
#define APCC_TESTS_FUZZ_SCRATCH_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace apcc::fuzz {

// In a folder that is this process's own, and goes when it ends.
std::string ScratchPath(std::string_view name);
// Gives the path.
std::string WriteScratch(std::string_view name, std::string_view bytes);

// Whether the status is OK. A refusal must have a message, and must not be apcc's own fault.
bool Passes(const absl::Status& status);
template <typename T>
bool Passes(const absl::StatusOr<T>& result) {
  return Passes(result.status());
}

}  // namespace apcc::fuzz

#endif  // APCC_TESTS_FUZZ_SCRATCH_H_
