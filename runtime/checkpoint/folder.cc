#include "runtime/checkpoint/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "runtime/checkpoint/index.h"
#include "runtime/checkpoint/notes.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTagLength = 8;

absl::Status Error(const fs::path& path, int error) {
  const bool is_bad_path = error == ENOTDIR || error == ELOOP;
  return {is_bad_path ? absl::StatusCode::kInvalidArgument : absl::ErrnoToStatusCode(error),
          absl::StrCat("cannot save to ", Quoted(path.string()), ": ",
                       std::generic_category().message(error))};
}

absl::StatusOr<launch::Descriptor> OpenFolder(const fs::path& path) {
  const int number = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (number < 0) return Error(path, errno);
  return launch::Descriptor(number);
}

// Makes the names in a folder durable. EINVAL comes from file systems that have no need to.
absl::Status Sync(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const launch::Descriptor folder, OpenFolder(path));
  return fsync(folder.get()) == 0 || errno == EINVAL ? absl::OkStatus() : Error(path, errno);
}

absl::Status CreateDurably(const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored)) return absl::OkStatus();
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  if (parent != path) ABSL_RETURN_IF_ERROR(CreateDurably(parent));
  if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) return Error(path, errno);
  return Sync(parent);
}

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

bool IsShardFolderName(std::string_view name) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, '-');
  return parts.size() == 3 && parts[0] == "step" && IsNumber(parts[1]) &&
         parts[2].size() == kTagLength && std::ranges::all_of(parts[2], absl::ascii_isxdigit);
}

bool IsWrittenBySave(std::string_view name) {
  // AtomicFileWriter's.
  if (name.starts_with(".apcc-") && name.ends_with(".tmp")) return true;
  return name == kIndexName || name == kDataNoteName || name == kLrNoteName ||
         (absl::ConsumePrefix(&name, "rank-") && absl::ConsumeSuffix(&name, ".safetensors") &&
          IsNumber(name));
}

// The entries of one type. A link has its own.
std::vector<fs::path> List(const fs::path& folder, fs::file_type type) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->symlink_status(ignored).type() == type) paths.push_back(entry->path());
  }
  return paths;
}

}  // namespace

std::string ShardName(int64_t rank) { return absl::StrCat("rank-", rank, ".safetensors"); }

absl::StatusOr<Folder> Folder::Open(const std::string& path) {
  ABSL_RETURN_IF_ERROR(CreateDurably(path));
  ABSL_ASSIGN_OR_RETURN(launch::Descriptor lock, OpenFolder(path));
  // Any other failure means a file system without locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Invalid("another run is saving to ", Quoted(path), "; choose another folder");
  }
  Folder folder(path, std::move(lock));
  const absl::StatusOr<proto::Checkpoint> index = ReadIndex(path);
  if (index.ok()) {
    folder.current_ = index->folder();
    // A run that was killed may have renamed the index and no more.
    ABSL_RETURN_IF_ERROR(Sync(path));
  } else if (!absl::IsNotFound(index.status())) {
    return absl::Status(
        index.status().code(),
        absl::StrCat(index.status().message(), "; move it away, or save to another folder"));
  }
  return folder;
}

absl::StatusOr<std::string> Folder::Begin(int64_t step) const {
  // The tag keeps out the ranks of a killed job that are still writing the same step.
  std::string name = absl::StrCat("step-", step, "-",
                                  absl::Hex(uint32_t{std::random_device()()}, absl::kZeroPad8));
  if (mkdir((path_ / name).c_str(), 0777) != 0) return Error(path_, errno);
  return name;
}

absl::Status Folder::Commit(proto::Checkpoint index) {
  std::string name(index.folder());
  const fs::path shards = path_ / name;
  // It is written among the shards, so that a kill leaves nothing anywhere else.
  ABSL_RETURN_IF_ERROR(WriteIndex(shards, std::move(index)));
  ABSL_RETURN_IF_ERROR(Sync(shards));
  ABSL_RETURN_IF_ERROR(Sync(path_));
  if (rename((shards / kIndexName).c_str(), (path_ / kIndexName).c_str()) != 0) {
    return Error(path_, errno);
  }
  previous_ = std::exchange(current_, std::move(name));
  ABSL_RETURN_IF_ERROR(Sync(path_));
  previous_.clear();
  return absl::OkStatus();
}

void Folder::Sweep() const {
  for (const fs::path& folder : List(path_, fs::file_type::directory)) {
    const std::string name = folder.filename();
    if (name == current_ || name == previous_ || !IsShardFolderName(name)) continue;
    for (const fs::path& file : List(folder, fs::file_type::regular)) {
      if (IsWrittenBySave(file.filename().native())) unlink(file.c_str());
    }
    rmdir(folder.c_str());
  }
}

}  // namespace apcc::checkpoint
