#include "runtime/checkpoint/notes.h"

#include <filesystem>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "runtime/checkpoint/index.h"
#include "support/file.h"
#include "support/file_limit.h"
#include "support/home_folder.h"
#include "support/names/names.h"

namespace apcc::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr FileLimit kLimit = {"a checkpoint's note", 1 << 20, "delete it"};

}  // namespace

absl::Status WriteNote(const std::string& shards_folder, std::string_view name,
                       std::string_view line) {
  if (line.empty()) return absl::OkStatus();
  return WriteFileAtomically(fs::path(shards_folder) / name, absl::StrCat(line, "\n"));
}

absl::StatusOr<std::string> ReadNote(const std::string& folder, const std::string& shards_name,
                                     std::string_view name) {
  const fs::path location = fs::path(shards_name) / name;
  const fs::path path = folder / location;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return "";
  if (!HomeFolder(fs::path(folder) / kIndexName).Holds(location)) {
    return absl::PermissionDeniedError(
        absl::StrCat(Quoted(path.string()), " leads outside the checkpoint's folder; delete it"));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFileWithin(path, kLimit));
  return Printable(absl::StripTrailingAsciiWhitespace(text));
}

}  // namespace apcc::checkpoint
