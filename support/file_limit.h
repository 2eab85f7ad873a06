// Refusing a file that is too large for its kind, before it is read.
//
//   constexpr FileLimit kLimit = {"a job file", 32 << 20};
//   ABSL_ASSIGN_OR_RETURN(std::string text, ReadFileWithin("gpt2.job", kLimit));
#ifndef APCC_SUPPORT_FILE_LIMIT_H_
#define APCC_SUPPORT_FILE_LIMIT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace apcc {

// The most that Protobuf parses.
inline constexpr int64_t kMaxProtoBytes = (int64_t{1} << 31) - 1;

struct FileLimit {
  std::string_view kind;
  int64_t bytes = 0;
  std::string_view advice = "is it the right file?";
};

// Passes whatever is no regular file, for its reader to find fault with.
absl::Status CheckFileSize(const std::string& path, const FileLimit& limit);
// As ReadFile. A pipe or a device is read only up to the limit.
absl::StatusOr<std::string> ReadFileWithin(const std::string& path, const FileLimit& limit);

}  // namespace apcc

#endif  // APCC_SUPPORT_FILE_LIMIT_H_
