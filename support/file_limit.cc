#include "support/file_limit.h"

#include <array>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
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
  std::error_code ignored;
  std::ifstream stream;
  if (std::filesystem::is_other(path, ignored)) stream.open(path, std::ios::binary);
  if (!stream.is_open()) return ReadFile(path);
  std::string contents;
  std::array<char, 1 << 16> chunk;
  while (stream.read(chunk.data(), chunk.size()).gcount() > 0) {
    if (std::ssize(contents) + stream.gcount() > limit.bytes) return TooLarge(path, limit);
    contents.append(chunk.data(), stream.gcount());
  }
  if (stream.bad()) return absl::UnavailableError(absl::StrCat("cannot read ", Quoted(path)));
  return contents;
}

}  // namespace apcc
