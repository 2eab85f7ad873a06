// NCCL's functions.
#ifndef APCC_RUNTIME_CUDA_NCCL_LIBRARY_H_
#define APCC_RUNTIME_CUDA_NCCL_LIBRARY_H_

#include <nccl.h>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "support/shared_library.h"

namespace apcc::cuda::nccl {

#define APCC_NCCL_FUNCTIONS(F) \
  F(ncclGetVersion)            \
  F(ncclGetErrorString)        \
  F(ncclGetLastError)          \
  F(ncclGetUniqueId)           \
  F(ncclCommInitRankConfig)    \
  F(ncclCommCount)             \
  F(ncclCommUserRank)          \
  F(ncclCommGetAsyncError)     \
  F(ncclCommFinalize)          \
  F(ncclCommDestroy)           \
  F(ncclCommAbort)             \
  F(ncclGroupStart)            \
  F(ncclGroupEnd)              \
  F(ncclAllReduce)             \
  F(ncclAllGather)             \
  F(ncclReduceScatter)         \
  F(ncclBroadcast)             \
  F(ncclReduce)                \
  F(ncclSend)                  \
  F(ncclRecv)
APCC_DEFINE_FUNCTION_TABLE(Library, APCC_NCCL_FUNCTIONS);

// Opens NCCL, once, and sets the variables that apcc relies on. Fails with Unimplemented if NCCL is
// missing or too old, and with FailedPrecondition if the environment says otherwise.
absl::Status LoadLibrary();
// The same, in a process that has used NCCL already. It is then too late to set variables.
absl::Status LoadLibraryInUse();
// Only once LoadLibrary has succeeded.
const Library& library();

// Names the call, NCCL's error and its last warning. ncclInProgress is no error.
absl::Status ToStatus(ncclResult_t result, const char* function);

// Makes `calls` one group, which is ended even if they fail.
absl::Status InGroup(absl::FunctionRef<absl::Status()> calls);

// Whether the communicator's last call has finished, or else its error. It must not be in use by
// another thread, since NCCL also tidies up here.
absl::StatusOr<bool> IsReady(ncclComm_t communicator);

}  // namespace apcc::cuda::nccl

#define APCC_NCCL_STATUS(function, ...) \
  ::apcc::cuda::nccl::ToStatus(::apcc::cuda::nccl::library().function(__VA_ARGS__), #function)

#endif  // APCC_RUNTIME_CUDA_NCCL_LIBRARY_H_
