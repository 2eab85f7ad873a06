#include "runtime/cpu/backend/pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace apcc::cpu {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

absl::Status OutOfMemory(int64_t bytes, int error) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot allocate ", bytes, " bytes: ", std::generic_category().message(error)));
}

}  // namespace

void Pages::Unmap::operator()(void* mapping) const { munmap(mapping, bytes); }

absl::StatusOr<Pages> Pages::Allocate(int64_t bytes) {
  // The margins are only addresses: room to start on a huge page, and a guard after the end.
  size_t reserved = static_cast<size_t>(bytes) + 2 * kHugePageBytes;
  void* start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return OutOfMemory(bytes, errno);
  Pages pages;
  pages.mapping_ = {start, Unmap{reserved}};
  pages.data_ = static_cast<std::byte*>(std::align(kHugePageBytes, bytes, start, reserved));
  pages.size_ = bytes;
  if (mprotect(pages.data_, bytes, PROT_READ | PROT_WRITE) != 0) return OutOfMemory(bytes, errno);
  // Only advice: small pages work too.
  madvise(pages.data_, bytes, MADV_HUGEPAGE);
  return pages;
}

}  // namespace apcc::cpu
