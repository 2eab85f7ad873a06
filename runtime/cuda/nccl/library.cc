#include "runtime/cuda/nccl/library.h"

#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "runtime/cuda/libraries.h"

namespace apcc::cuda::nccl {
namespace {

// The first with NCCL_LAUNCH_ORDER_IMPLICIT. Each since 2.14 takes an ncclConfig_t of any size, and
// reads only the fields that both it and the structure's version know.
constexpr int kOldestVersion = NCCL_VERSION(2, 26, 0);

constexpr char kLaunchOrder[] = "NCCL_LAUNCH_ORDER_IMPLICIT";

Library functions;

std::string VersionText(int code) {
  const int major = code < 10000 ? 1000 : 10000;
  return absl::StrCat(code / major, ".", code % major / 100, ".", code % 100);
}

// A variable that is set also wins over nccl.conf.
absl::Status RequireVariable(const char* name, std::string_view value, std::string_view reason) {
  const char* found = std::getenv(name);
  if (found == nullptr || *found == '\0' || found == value) {
    if (value.empty() || setenv(name, std::string(value).c_str(), /*overwrite=*/1) == 0) {
      return absl::OkStatus();
    }
    return absl::ResourceExhaustedError(absl::StrCat("there is no memory to set ", name));
  }
  return absl::FailedPreconditionError(
      absl::StrCat(name, " is set to '", found, "', with which ", reason, "; unset it"));
}

absl::Status Load(bool is_in_use) {
  ABSL_RETURN_IF_ERROR(
      RequireVariable(kLaunchOrder, "1", "collectives on different streams can deadlock"));
  // Setting it would change the caller's own communicators.
  ABSL_RETURN_IF_ERROR(RequireVariable(
      "NCCL_COMM_BLOCKING", is_in_use && std::getenv("NCCL_COMM_BLOCKING") == nullptr ? "" : "0",
      "a rank that waits for a dead one cannot stop"));
  ABSL_RETURN_IF_ERROR(
      RequireVariable("NCCL_COMM_ID", "", "all communicators would meet at one address"));
  ABSL_ASSIGN_OR_RETURN(const SharedLibrary opened, OpenLibrary("NCCL", {"libnccl.so.2"}));
  // An old library lacks later functions, and its version says more than their names.
  const absl::Status resolved = functions.Resolve(opened);
  int version = 0;
  if (functions.ncclGetVersion != nullptr && functions.ncclGetVersion(&version) == ncclSuccess &&
      version < kOldestVersion) {
    return TooOld("NCCL", opened, VersionText(version), VersionText(kOldestVersion));
  }
  return resolved.ok() ? resolved : absl::UnimplementedError(resolved.message());
}

absl::Status LoadOnce(bool is_in_use) {
  static const absl::NoDestructor status(Load(is_in_use));
  return *status;
}

}  // namespace

absl::Status LoadLibrary() { return LoadOnce(/*is_in_use=*/false); }

absl::Status LoadLibraryInUse() {
  if (std::getenv(kLaunchOrder) != nullptr) return LoadOnce(/*is_in_use=*/true);
  return absl::FailedPreconditionError(
      absl::StrCat("set ", kLaunchOrder,
                   "=1 before the process first uses NCCL; without it, collectives on different "
                   "streams can deadlock"));
}

const Library& library() { return functions; }

absl::Status ToStatus(ncclResult_t result, const char* function) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  std::string message = absl::StrCat(function, " failed: ", functions.ncclGetErrorString(result));
  if (const char* last = functions.ncclGetLastError(nullptr); last != nullptr && *last != '\0') {
    absl::StrAppend(&message, "; NCCL's last warning was: ", absl::StripAsciiWhitespace(last));
  }
  const bool lost = result == ncclRemoteError || result == ncclSystemError;
  return {lost ? absl::StatusCode::kUnavailable : absl::StatusCode::kInternal, message};
}

absl::Status InGroup(absl::FunctionRef<absl::Status()> calls) {
  ABSL_RETURN_IF_ERROR(ToStatus(functions.ncclGroupStart(), "ncclGroupStart"));
  absl::Status status = calls();
  status.Update(ToStatus(functions.ncclGroupEnd(), "ncclGroupEnd"));
  return status;
}

absl::StatusOr<bool> IsReady(ncclComm_t communicator) {
  ncclResult_t state = ncclSuccess;
  ABSL_RETURN_IF_ERROR(APCC_NCCL_STATUS(ncclCommGetAsyncError, communicator, &state));
  ABSL_RETURN_IF_ERROR(ToStatus(state, "NCCL"));
  return state == ncclSuccess;
}

}  // namespace apcc::cuda::nccl
