// Files that people often give in place of the right one, told by their first bytes.
#ifndef APCC_SUPPORT_FOREIGN_FILE_H_
#define APCC_SUPPORT_FOREIGN_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace apcc {

// Enough to tell each kind. Empty unless `path` is a regular file that can be read.
std::string FirstBytesOf(const std::string& path);

bool IsSafetensors(std::string_view start);

// Both fail with InvalidArgument, naming `path` and what it is. The second also refuses PyTorch's
// pickles and other zip archives, and then ends with `advice`.
absl::Status RefuseLfsPointer(std::string_view path, std::string_view start);
absl::Status RefuseForeignFile(std::string_view path, std::string_view start,
                               std::string_view advice);

// For a file that should hold tensors.
inline constexpr std::string_view kSafetensorsAdvice =
    "load it in Python, and write its tensors with safetensors.torch.save_file";

}  // namespace apcc

#endif  // APCC_SUPPORT_FOREIGN_FILE_H_
