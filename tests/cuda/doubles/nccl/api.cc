// libnccl.so.2's functions. Each call is a group, unless its thread has one open.
//
//   APCC_DOUBLE_NCCL_VERSION      the version code that it claims
//   APCC_DOUBLE_NCCL_PATIENCE_MS  how long a teardown may hang before that is a violation
#include <nccl.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/cuda/doubles/gpu.h"
#include "tests/cuda/doubles/nccl/communicator.h"

namespace apcc::doubles::nccl {
namespace {

using Kind = Operation::Kind;
using Lock = std::unique_lock<std::mutex>;

struct Handle {
  Communicator communicator;
  // The thread whose open group or blocking call has it.
  std::optional<std::thread::id> user;
};

struct OpenGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<std::shared_ptr<Handle>> used;
  std::vector<std::shared_ptr<Handle>> closed;
};

// Held in every call, except while it sleeps.
std::mutex mutex;
// A handle's number is never used again.
auto& handles = *new std::map<ncclComm_t, std::shared_ptr<Handle>>();
uintptr_t handles_made = 0;
int aborts = 0;
thread_local OpenGroup group;

int IntVariable(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? static_cast<int>(std::strtol(value, nullptr, 10))
                                            : otherwise;
}

void Sleep(Lock& lock) {
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(500));
  lock.lock();
}

// For a wait that NCCL would never leave.
void Await(Lock& lock, const std::function<bool()>& done, const std::string& otherwise) {
  const std::chrono::milliseconds patience(IntVariable("APCC_DOUBLE_NCCL_PATIENCE_MS", 20'000));
  for (const auto start = std::chrono::steady_clock::now(); !done(); Sleep(lock)) {
    if (std::chrono::steady_clock::now() - start > patience) Violation(otherwise);
  }
}

void AwaitGraphs(Lock& lock, const Endpoint& endpoint) {
  Await(
      lock, [&] { return endpoint.captured == 0; },
      "closing an NCCL communicator hangs while a graph that captured it lives");
}

std::shared_ptr<Handle> Find(ncclComm_t communicator, const std::string& function) {
  const auto found = handles.find(communicator);
  if (found == handles.end()) Violation(function + " is given a communicator that does not exist");
  if (found->second->user.value_or(std::this_thread::get_id()) != std::this_thread::get_id()) {
    Violation(function + " is called while another thread is inside NCCL with its communicator");
  }
  return found->second;
}

Communicator& Use(const std::shared_ptr<Handle>& handle) {
  if (!handle->user) group.used.push_back(handle);
  handle->user = std::this_thread::get_id();
  return handle->communicator;
}

std::shared_ptr<Handle> Close(ncclComm_t communicator, const char* function) {
  std::shared_ptr<Handle> handle = Find(communicator, function);
  if (handle->user) Violation(std::string(function) + " is in a group that uses its communicator");
  handles.erase(communicator);
  return group.closed.emplace_back(std::move(handle));
}

// The first error, else ncclInProgress if any is.
ncclResult_t PollAll(const std::vector<std::shared_ptr<Handle>>& used) {
  ncclResult_t result = ncclSuccess;
  for (const auto& handle : used) {
    const ncclResult_t state = handle->communicator.Poll();
    if (state != ncclSuccess && (result == ncclSuccess || result == ncclInProgress)) result = state;
  }
  return result;
}

ncclResult_t EndGroup(Lock& lock) {
  if (group.depth == 0) Violation("ncclGroupEnd has no ncclGroupStart");
  if (--group.depth > 0) return ncclSuccess;
  const OpenGroup ended = std::exchange(group, {});
  const auto blocks = [](const auto& handle) { return handle->communicator.blocking(); };
  const bool blocking = std::ranges::any_of(ended.used, blocks);
  if (blocking && !std::ranges::all_of(ended.used, blocks)) {
    Violation("an NCCL group has both blocking and non-blocking communicators");
  }
  for (const auto& handle : ended.used) handle->communicator.EndGroup();
  ncclResult_t result = PollAll(ended.used);
  for (; blocking && result == ncclInProgress; result = PollAll(ended.used)) Sleep(lock);
  for (const auto& handle : ended.used) handle->user.reset();

  for (const auto& handle : ended.closed) {
    const Endpoint& endpoint = handle->communicator.endpoint();
    Await(
        lock, [&] { return DeviceIsIdle(endpoint.device); },
        "closing an NCCL communicator hangs on another's kernel; abort them all in one group");
    AwaitGraphs(lock, endpoint);
  }
  return ended.error != ncclSuccess ? ended.error : result;
}

ncclResult_t Grouped(const std::function<ncclResult_t(Lock&)>& call) {
  Lock lock(mutex);
  ++group.depth;
  const ncclResult_t result = call(lock);
  if (group.error == ncclSuccess) group.error = result;
  const ncclResult_t ended = EndGroup(lock);
  return result != ncclSuccess ? result : ended;
}

// NCCL launches from a new thread for each group, so the two would race.
void CheckNoneIsLaunching(const Communicator& next) {
  for (const auto& [number, handle] : handles) {
    const Communicator& other = handle->communicator;
    if (&other != &next && other.endpoint().device == next.endpoint().device &&
        other.IsLaunching()) {
      Violation("an NCCL operation is issued while one of another communicator is in progress");
    }
  }
}

ncclResult_t Add(const Operation& operation, ncclComm_t communicator, CUstream stream) {
  return Grouped([&](Lock&) {
    Communicator& own = Use(Find(communicator, "an NCCL operation"));
    CheckNoneIsLaunching(own);
    return own.Add(operation, stream);
  });
}

bool IsBlocking(const ncclConfig_t* config) {
  const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  if (config == nullptr) config = &initial;
  if (config->size != initial.size || config->magic != initial.magic ||
      config->version != initial.version) {
    Violation("an ncclConfig_t does not start from NCCL_CONFIG_INITIALIZER");
  }
  return IntVariable("NCCL_COMM_BLOCKING", config->blocking) != 0;
}

}  // namespace
}  // namespace apcc::doubles::nccl

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
using namespace apcc::doubles;        // NOLINT(google-build-using-namespace)
using namespace apcc::doubles::nccl;  // NOLINT(google-build-using-namespace)

ncclResult_t ncclGetVersion(int* version) {
  *version = IntVariable("APCC_DOUBLE_NCCL_VERSION", NCCL_VERSION_CODE);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclSuccess) return "no error";
  if (result == ncclInvalidUsage) return "invalid usage";
  return result == ncclRemoteError ? "a peer or the network failed" : "another error";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  thread_local std::string text;
  const Lock lock(mutex);
  text = LastError();
  return text.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::optional<ncclUniqueId> made = Fabric::MakeId();
  if (!made) return ncclSystemError;
  *id = *made;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (rank < 0 || rank >= ranks || ranks > kMaxRanks) {
    Violation("ncclCommInitRankConfig is given rank " + std::to_string(rank) + " of " +
              std::to_string(ranks) + ", and its double has up to " + std::to_string(kMaxRanks));
  }
  return Grouped([&](Lock&) {
    *communicator = std::bit_cast<ncclComm_t>(++handles_made);
    Use(handles[*communicator] =
            std::make_shared<Handle>(Handle{Communicator(id, rank, ranks, IsBlocking(config))}));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  const Lock lock(mutex);
  *state = Find(communicator, "ncclCommGetAsyncError")->communicator.Poll();
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t communicator, int* count) {
  const Lock lock(mutex);
  *count = Find(communicator, "ncclCommCount")->communicator.ranks();
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t communicator, int* rank) {
  const Lock lock(mutex);
  *rank = Find(communicator, "ncclCommUserRank")->communicator.rank();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  return Grouped([&](Lock& lock) {
    Communicator& own = Use(Find(communicator, "ncclCommFinalize"));
    AwaitGraphs(lock, own.endpoint());
    return own.Finalize();
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  return Grouped([&](Lock&) {
    Close(communicator, "ncclCommDestroy")->communicator.CheckCanBeDestroyed();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  return Grouped([&](Lock&) {
    Close(communicator, "ncclCommAbort")->communicator.Abort();
    ++aborts;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  Lock lock(mutex);
  return EndGroup(lock);
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  return Add({Kind::kAllReduce, from, to, count, type, reduction}, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator,
                               cudaStream_t stream) {
  return Add({Kind::kReduceScatter, from, to, count, type, reduction}, communicator, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                        ncclRedOp_t reduction, int root, ncclComm_t communicator,
                        cudaStream_t stream) {
  return Add({Kind::kReduce, from, to, count, type, reduction, root}, communicator, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return Add({Kind::kAllGather, from, to, count, type}, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return Add({Kind::kBroadcast, from, to, count, type, ncclSum, root}, communicator, stream);
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return Add({Kind::kSend, from, nullptr, count, type, ncclSum, peer}, communicator, stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return Add({Kind::kReceive, nullptr, to, count, type, ncclSum, peer}, communicator, stream);
}

// Those below are for tests, which find them by dlsym.

// Every communicator of this process fails, as if the network had.
extern "C" void apccNcclDoubleBreak() {
  const Lock lock(mutex);
  for (const auto& [number, handle] : handles) handle->communicator.Break();
}

// How many are neither destroyed nor aborted.
extern "C" int apccNcclDoubleCommunicators() {
  const Lock lock(mutex);
  return static_cast<int>(handles.size());
}

// How many have been aborted.
extern "C" int apccNcclDoubleAborts() {
  const Lock lock(mutex);
  return aborts;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
