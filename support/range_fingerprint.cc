#include "support/range_fingerprint.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "support/fingerprint.h"
#include "support/names/names.h"

namespace apcc {

absl::StatusOr<uint64_t> RangeFingerprint(const std::string& path, int64_t offset, int64_t bytes) {
  if (bytes == 0) return Fingerprint("");
  const auto failure = [&](int error) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", Quoted(path)));
  };
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return failure(errno);
  const absl::Cleanup closer = [file] { close(file); };

  const int64_t before = offset % getpagesize();
  void* address = mmap(nullptr, before + bytes, PROT_READ, MAP_PRIVATE, file, offset - before);
  if (address == MAP_FAILED) return failure(errno);
  // Else the kernel reads up to megabytes around each sample.
  madvise(address, before + bytes, MADV_RANDOM);
  const uint64_t fingerprint =
      Fingerprint({static_cast<const char*>(address) + before, static_cast<size_t>(bytes)});
  munmap(address, before + bytes);
  return fingerprint;
}

}  // namespace apcc
