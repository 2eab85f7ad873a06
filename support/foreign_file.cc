#include "support/foreign_file.h"

#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

constexpr size_t kFirstBytes = 512;

bool IsZip(std::string_view start) { return start.starts_with("PK\x03\x04"); }

// torch.save writes a zip archive that begins with the pickle, or in its older format a bare one.
bool IsPickle(std::string_view start) {
  if (IsZip(start)) return absl::StrContains(start.substr(0, kFirstBytes), "data.pkl");
  return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

}  // namespace

std::string FirstBytesOf(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return "";
  std::string start(kFirstBytes, '\0');
  std::ifstream stream(path, std::ios::binary);
  stream.read(start.data(), std::ssize(start));
  start.resize(stream.gcount());
  return start;
}

bool IsSafetensors(std::string_view start) {
  // The upper half of the header's length, and the header's brace.
  return start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

absl::Status RefuseLfsPointer(std::string_view path, std::string_view start) {
  if (!start.starts_with("version https://git-lfs")) return absl::OkStatus();
  return Invalid(Quoted(path),
                 " is a Git LFS pointer, not the file that it stands for; run `git lfs pull`");
}

absl::Status RefuseForeignFile(std::string_view path, std::string_view start,
                               std::string_view advice) {
  ABSL_RETURN_IF_ERROR(RefuseLfsPointer(path, start));
  // A header's length may look like anything.
  if (IsSafetensors(start) || (!IsPickle(start) && !IsZip(start))) return absl::OkStatus();
  return Invalid(Quoted(path),
                 IsPickle(start) ? " is a PyTorch pickle, as torch.save writes, which only "
                                   "Python can read; "
                                 : " is a zip archive, such as a .npz file; ",
                 advice);
}

}  // namespace apcc
