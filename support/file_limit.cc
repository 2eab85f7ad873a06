#include "support/file_limit.h"

#include <filesystem>
#include <system_error>

#include "absl/status/status_macros.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/names/names.h"

namespace apcc {
namespace {

absl::Status TooLarge(const std::string& path, const FileLimit& limit) {
  return Invalid(Quoted(path), " is larger than the limit of ", limit.bytes, " bytes for ",
                 limit.kind, "; ", limit.advice);
}

}  // namespace

absl::Status CheckFileSize(const std::string& path, const FileLimit& limit) {
  std::error_code error;
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path, error));
  return error || bytes <= limit.bytes ? absl::OkStatus() : TooLarge(path, limit);
}

absl::StatusOr<std::string> ReadFileWithin(const std::string& path, const FileLimit& limit) {
  ABSL_RETURN_IF_ERROR(CheckFileSize(path, limit));
  return ReadFileUpTo(path, limit.bytes, [&] { return TooLarge(path, limit); });
}

}  // namespace apcc
