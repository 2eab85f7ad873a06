#include "tests/cuda/doubles/driver/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "support/rounding.h"
#include "tests/cuda/doubles/driver/devices.h"
#include "tests/cuda/doubles/driver/streams.h"
#include "tests/cuda/doubles/kernels/pages.h"

namespace apcc::doubles {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kGuardBytes = 1 << 20;
constexpr size_t kPoisonFileBytes = 2 << 20;
// So many freed allocations keep their addresses, so that a late use traps.
constexpr size_t kQuarantined = 256;

// By `mapping`.
auto& allocations = *new std::map<uintptr_t, std::shared_ptr<Allocation>>();
auto& quarantine = *new std::deque<std::shared_ptr<Allocation>>();

char* At(uintptr_t address) { return std::bit_cast<char*>(address); }

// Private copies of one file, so that pages cost nothing until they are written.
void MapPoison(uintptr_t begin, size_t bytes) {
  static const int file = [] {
    std::FILE* stream = std::tmpfile();
    const std::string poison(kPoisonFileBytes, kPoison);
    if (stream == nullptr || std::fwrite(poison.data(), poison.size(), 1, stream) != 1 ||
        std::fflush(stream) != 0) {
      Violation("the double cannot write a temporary file");
    }
    return fileno(stream);
  }();
  for (size_t done = 0; done < bytes; done += kPoisonFileBytes) {
    MapPages(At(begin + done), std::min(kPoisonFileBytes, bytes - done), PROT_READ | PROT_WRITE,
             file);
  }
}

uintptr_t Allocate(const Call& call, size_t bytes, bool pinned) {
  auto allocation = std::make_shared<Allocation>();
  const size_t pages = RoundUp(bytes, kPageBytes);
  allocation->device = &call.device();
  allocation->pinned = pinned;
  allocation->bytes = bytes;
  allocation->mapping_bytes = pages + 2 * kGuardBytes;
  allocation->mapping =
      std::bit_cast<uintptr_t>(MapPages(nullptr, allocation->mapping_bytes, PROT_NONE));
  // As near to the guard after it as its alignment allows.
  allocation->begin = allocation->mapping + kGuardBytes + pages - RoundUp(bytes, kAlignment);
  MapPoison(allocation->mapping + kGuardBytes, pages);
  allocations[allocation->mapping] = allocation;
  if (!pinned) call.device().used_bytes += bytes;
  ++call.device().counters.allocations;
  ++call.device().counters.live_objects;
  return allocation->begin;
}

bool IsPoison(uintptr_t begin, uintptr_t end) {
  return std::all_of(At(begin), At(end), [](char byte) { return byte == kPoison; });
}

CUresult Free(const Call& call, uintptr_t address, bool pinned) {
  ForbidDuringCapture(call);
  const std::shared_ptr<Allocation> freed = AllocationNear(address);
  call.Require(freed != nullptr && freed->begin == address && freed->pinned == pinned,
               "the address is not that of a live allocation of this kind");
  call.Require(freed->device == &call.device(), "the memory belongs to another context");
  call.Require(freed->pending_uses == 0, "work that has not finished uses the memory");
  call.Require(IsPoison(freed->mapping + kGuardBytes, address) &&
                   IsPoison(address + freed->bytes, address + RoundUp(freed->bytes, kAlignment)),
               "something has written just outside the allocation");
  freed->released = true;
  if (!pinned) call.device().used_bytes -= freed->bytes;
  --call.device().counters.live_objects;
  allocations.erase(freed->mapping);
  MapPages(At(freed->mapping), freed->mapping_bytes, PROT_NONE);
  quarantine.push_back(freed);
  if (quarantine.size() > kQuarantined) {
    munmap(At(quarantine.front()->mapping), quarantine.front()->mapping_bytes);
    quarantine.pop_front();
  }
  return call.result();
}

std::shared_ptr<Allocation> Holding(const Call& call, uintptr_t address, size_t bytes,
                                    std::string_view what) {
  std::shared_ptr<Allocation> found = AllocationNear(address);
  if (found == nullptr) call.Fail(absl::StrCat(what, " is not in memory that the GPU reaches"));
  if (!found->ReachedBy(call.device())) call.Fail(absl::StrCat(what, " is on another GPU"));
  const auto offset = static_cast<int64_t>(address - found->begin);
  if (offset < 0 || bytes > found->bytes || offset + bytes > found->bytes) {
    call.Fail(absl::StrCat(what, " has ", bytes, " bytes at offset ", offset,
                           " of an allocation of ", found->bytes));
  }
  return found;
}

// False if the host's bytes are pageable.
bool UsePinned(const Call& call, const Stream& stream, const void* host, size_t bytes, Work& work) {
  const auto address = std::bit_cast<uintptr_t>(host);
  if (AllocationNear(address) == nullptr) {
    call.Require(stream.capture == nullptr, "a captured copy needs pinned memory");
    return false;
  }
  const std::shared_ptr<Allocation> allocation = Holding(call, address, bytes, "the host's side");
  call.Require(allocation->pinned, "the host's side is device memory");
  work.uses.push_back(allocation);
  return true;
}

std::function<Attempt()> Copy(void* destination, const void* source, size_t bytes) {
  return AtOnce([=] { std::memcpy(destination, source, bytes); });
}

}  // namespace

std::shared_ptr<Allocation> AllocationNear(uintptr_t address) {
  const auto later = allocations.upper_bound(address);
  if (later == allocations.begin()) return nullptr;
  const std::shared_ptr<Allocation>& found = std::prev(later)->second;
  return address < found->mapping + found->mapping_bytes ? found : nullptr;
}

void CheckDeviceMemory(const void* address, size_t bytes, const std::string& what) {
  const Call call("a library's call");
  if (bytes > 0) Holding(call, std::bit_cast<uintptr_t>(address), bytes, what);
}

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const Call call(__func__);
  *total = model().memory_bytes;
  *free = *total - call.device().used_bytes;
  return call.result();
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  const Call call(__func__);
  ForbidDuringCapture(call);
  call.Require(bytesize > 0, "the size is 0");
  if (call.result() != CUDA_SUCCESS) return call.result();
  if (bytesize > model().memory_bytes - call.device().used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  *dptr = Allocate(call, bytesize, /*pinned=*/false);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) { return Free(Call(__func__), dptr, /*pinned=*/false); }

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned /*Flags*/) {
  const Call call(__func__);
  ForbidDuringCapture(call);
  call.Require(bytesize > 0, "the size is 0");
  if (call.result() != CUDA_SUCCESS) return call.result();
  if (bytesize > model().memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  *pp = At(Allocate(call, bytesize, /*pinned=*/true));
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* pdptr, void* p, unsigned Flags) {
  const Call call(__func__);
  call.Require(Flags == 0, "the flags must be 0");
  *pdptr = std::bit_cast<uintptr_t>(p);
  call.Require(Holding(call, *pdptr, 1, "the address")->pinned, "the memory is not pinned");
  return call.result();
}

CUresult cuMemFreeHost(void* p) {
  return Free(Call(__func__), std::bit_cast<uintptr_t>(p), /*pinned=*/true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount,
                           CUstream hStream) {
  const Call call(__func__);
  Stream& stream = GetStream(call, hStream);
  if (ByteCount == 0) return call.result();
  Work work{Copy(At(dstDevice), srcHost, ByteCount),
            {Holding(call, dstDevice, ByteCount, "the destination")}};
  if (!UsePinned(call, stream, srcHost, ByteCount, work)) {
    // The driver stages pageable memory before it returns.
    work.start = AtOnce([=, staged = std::string(static_cast<const char*>(srcHost), ByteCount)] {
      staged.copy(At(dstDevice), ByteCount);
    });
  }
  return Push(call, stream, std::move(work));
}

// A copy to pageable memory may block, but need not, so here it does not.
CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  const Call call(__func__);
  Stream& stream = GetStream(call, hStream);
  if (ByteCount == 0) return call.result();
  Work work{Copy(dstHost, At(srcDevice), ByteCount),
            {Holding(call, srcDevice, ByteCount, "the source")}};
  UsePinned(call, stream, dstHost, ByteCount, work);
  return Push(call, stream, std::move(work));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  const Call call(__func__);
  Stream& stream = GetStream(call, hStream);
  if (ByteCount == 0) return call.result();
  call.Require(dstDevice + ByteCount <= srcDevice || srcDevice + ByteCount <= dstDevice,
               "the source and the destination overlap");
  return Push(call, stream,
              {Copy(At(dstDevice), At(srcDevice), ByteCount),
               {Holding(call, dstDevice, ByteCount, "the destination"),
                Holding(call, srcDevice, ByteCount, "the source")}});
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  const Call call(__func__);
  Stream& stream = GetStream(call, hStream);
  if (N == 0) return call.result();
  // Pages that hold the value already stay untouched, and so cost nothing.
  const auto fill = [=] {
    const std::string page(kPageBytes, static_cast<char>(uc));
    for (size_t done = 0; done < N; done += kPageBytes) {
      const size_t bytes = std::min(kPageBytes, N - done);
      char* part = At(dstDevice + done);
      if (std::memcmp(part, page.data(), bytes) != 0) page.copy(part, bytes);
    }
  };
  return Push(call, stream, {AtOnce(fill), {Holding(call, dstDevice, N, "the destination")}});
}

}  // extern "C"
}  // namespace apcc::doubles
