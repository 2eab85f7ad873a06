#include "support/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "support/errors.h"

namespace apcc {
namespace {

constexpr size_t kMaxReadBytes = size_t{2} << 30;
constexpr const char* kOwnFiles = "/proc/self/fd/";

absl::StatusCode CodeFor(int error) {
  switch (error) {
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENXIO:
      return absl::StatusCode::kInvalidArgument;
    default:
      return absl::ErrnoToStatusCode(error);
  }
}

absl::Status FileError(std::string_view verb, std::string_view path, int error) {
  return {CodeFor(error),
          absl::StrCat("cannot ", verb, " '", path, "': ", std::generic_category().message(error))};
}

// Whether `path` is a device, a pipe or a socket.
bool IsSpecial(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_other(path, ignored);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  return ReadFileUpTo(path, kMaxReadBytes,
                      [&] { return Invalid("cannot read '", path, "': Larger than 2 GiB"); });
}

absl::StatusOr<std::string> ReadFileUpTo(const std::string& path, size_t most_bytes,
                                         absl::FunctionRef<absl::Status()> too_large) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return FileError("read", path, errno);
  const absl::Cleanup closer = [file] { close(file); };

  struct stat info{};
  const size_t known_size = fstat(file, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : 0;
  if (known_size > most_bytes) return too_large();
  std::string contents;
  contents.reserve(known_size);
  std::array<char, 1 << 16> chunk;
  while (true) {
    const ssize_t count = read(file, chunk.data(), chunk.size());
    if (count == 0) return contents;
    if (count > 0) {
      if (contents.size() + count > most_bytes) return too_large();
      contents.append(chunk.data(), count);
    } else if (errno != EINTR) {
      return FileError("read", path, errno);
    }
  }
}

absl::StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return FileError("read", path, errno);
  const absl::Cleanup closer = [file] { close(file); };

  struct stat info{};
  if (fstat(file, &info) != 0) return FileError("read", path, errno);
  if (S_ISDIR(info.st_mode)) return FileError("read", path, EISDIR);
  if (!S_ISREG(info.st_mode)) {
    return Invalid("cannot read '", path, "': Not a regular file");
  }
  const size_t size = info.st_size;
  if (size == 0) return MappedFile(nullptr, 0);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (address == MAP_FAILED) return FileError("map", path, errno);
  return MappedFile({static_cast<char*>(address), [size](char* data) { munmap(data, size); }},
                    size);
}

void MappedFile::Release(std::string_view part) const {
  if (part.empty()) return;
  // Touching one byte can map this much around it.
  constexpr size_t kReach = size_t{2} << 20;
  const size_t first = part.data() - data_.get();
  const size_t begin = first / kReach * kReach;
  const size_t end = std::min(size_, first + part.size() + kReach);
  // Only advice: a failure costs memory, and nothing else.
  madvise(const_cast<char*>(data_.get()) + begin, end - begin, MADV_DONTNEED);
}

struct AtomicFileWriter::Data {
  // As the caller spelled it, and with links resolved. No target means that it is written directly.
  std::string path;
  std::filesystem::path target;
  // Empty while the new file has no name, and once it has replaced the target.
  std::filesystem::path temporary;
  int file = -1;
  absl::Status status;

  ~Data() {
    if (file >= 0) close(file);
    if (!temporary.empty()) unlink(temporary.c_str());
  }

  absl::Status Error(int error) const { return FileError("write", path, error); }

  // Tries names beside the target until `create` finds one that is free.
  absl::Status NameTemporary(absl::FunctionRef<int(const char*)> create) {
    static std::atomic<int> serial = 0;
    while (temporary.empty()) {
      const std::filesystem::path candidate =
          target.parent_path() / absl::StrCat(".apcc-", getpid(), "-", serial++, ".tmp");
      if (create(candidate.c_str()) >= 0) {
        temporary = candidate;
      } else if (errno != EEXIST) {
        return Error(errno);
      }
    }
    return absl::OkStatus();
  }

  absl::Status OpenTemporary() {
    struct stat old{};
    const bool exists = stat(path.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) return Error(errno);
    target = path;
    if (exists) {
      if (S_ISDIR(old.st_mode)) return Error(EISDIR);
      if (access(path.c_str(), W_OK) != 0) return Error(errno);
      std::error_code error;
      target = std::filesystem::canonical(path, error);
      if (error) return Error(error.value());
    }
    if (!target.has_filename()) return Error(ENOENT);

    // A file without a name leaves nothing behind, even if the process is killed.
    const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
    if (access(kOwnFiles, X_OK) == 0) {
      file = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    }
    if (file < 0) {
      ABSL_RETURN_IF_ERROR(NameTemporary([&](const char* name) {
        return file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      }));
    }
    // Some file systems have no modes, so a failure here is no reason to stop.
    if (exists) fchmod(file, old.st_mode & 0777);
    return absl::OkStatus();
  }
};

AtomicFileWriter::AtomicFileWriter(std::unique_ptr<Data> data) : data_(std::move(data)) {}
AtomicFileWriter::AtomicFileWriter(AtomicFileWriter&&) noexcept = default;
AtomicFileWriter& AtomicFileWriter::operator=(AtomicFileWriter&&) noexcept = default;
AtomicFileWriter::~AtomicFileWriter() = default;

absl::StatusOr<AtomicFileWriter> AtomicFileWriter::Create(const std::string& path) {
  auto data = std::make_unique<Data>();
  data->path = path;
  if (IsSpecial(path)) {
    data->file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (data->file < 0) return data->Error(errno);
  } else {
    ABSL_RETURN_IF_ERROR(data->OpenTemporary());
  }
  return AtomicFileWriter(std::move(data));
}

absl::Status AtomicFileWriter::Append(std::string_view bytes) {
  while (data_->status.ok() && !bytes.empty()) {
    const ssize_t count = write(data_->file, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      data_->status = data_->Error(errno);
    }
  }
  return data_->status;
}

absl::Status AtomicFileWriter::Commit() && {
  const std::unique_ptr<Data> data = std::move(data_);
  if (!data->status.ok() || data->target.empty()) return data->status;
  if (fsync(data->file) != 0) return data->Error(errno);
  const std::string unnamed = absl::StrCat(kOwnFiles, data->file);
  ABSL_RETURN_IF_ERROR(data->NameTemporary([&](const char* name) {
    return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
  }));
  if (close(std::exchange(data->file, -1)) != 0 ||
      rename(data->temporary.c_str(), data->target.c_str()) != 0) {
    return data->Error(errno);
  }
  data->temporary.clear();
  return absl::OkStatus();
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view contents) {
  ABSL_ASSIGN_OR_RETURN(AtomicFileWriter writer, AtomicFileWriter::Create(path));
  ABSL_RETURN_IF_ERROR(writer.Append(contents));
  return std::move(writer).Commit();
}

absl::Status CheckWritable(const std::string& path) {
  if (!IsSpecial(path)) return AtomicFileWriter::Create(path).status();
  // Opening and closing a pipe would end its reader's input.
  return access(path.c_str(), W_OK) == 0 ? absl::OkStatus() : FileError("write", path, errno);
}

}  // namespace apcc
