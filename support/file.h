// Reading files, and writing them so that no one ever sees half of one.
//
//   ABSL_ASSIGN_OR_RETURN(std::string text, ReadFile("job.txtpb"));
//   ABSL_RETURN_IF_ERROR(WriteFileAtomically("model.plan", bytes));
//
// Every error names the path and the cause. A bad path is NotFound, PermissionDenied or
// InvalidArgument; a failure of the machine, such as a full disk, has another code.
#ifndef APCC_SUPPORT_FILE_H_
#define APCC_SUPPORT_FILE_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace apcc {

// Reads a file or a pipe to its end. Refuses more than 2 GiB, which only a mapping should hold.
absl::StatusOr<std::string> ReadFile(const std::string& path);
// The same with another limit, past which it fails with `too_large()`.
absl::StatusOr<std::string> ReadFileUpTo(const std::string& path, size_t most_bytes,
                                         absl::FunctionRef<absl::Status()> too_large);

// A regular file, mapped read-only. Copies share the mapping, which lasts as long as any of them.
class MappedFile {
 public:
  static absl::StatusOr<MappedFile> Open(const std::string& path);

  std::string_view contents() const { return {data_.get(), size_}; }
  // Takes `part` of the contents, and the pages around it, out of the process's resident memory.
  // They stay readable, from the kernel's cache or from the file.
  void Release(std::string_view part) const;

 private:
  MappedFile(std::shared_ptr<const char> data, size_t size) : data_(std::move(data)), size_(size) {}

  std::shared_ptr<const char> data_;
  size_t size_;
};

// Writes a temporary file beside the target, which Commit syncs and renames. Without a successful
// Commit, the temporary file is removed and the target stays as it was. A symbolic link to a file
// is followed. A device or a pipe cannot be replaced, so it is written directly.
class AtomicFileWriter {
 public:
  static absl::StatusOr<AtomicFileWriter> Create(const std::string& path);
  AtomicFileWriter(AtomicFileWriter&&) noexcept;
  AtomicFileWriter& operator=(AtomicFileWriter&&) noexcept;
  ~AtomicFileWriter();

  // Not buffered. After a failure, Commit fails too.
  absl::Status Append(std::string_view bytes);
  absl::Status Commit() &&;

 private:
  struct Data;
  explicit AtomicFileWriter(std::unique_ptr<Data> data);

  std::unique_ptr<Data> data_;
};

absl::Status WriteFileAtomically(const std::string& path, std::string_view contents);

// Fails as writing `path` would, but changes nothing. Call it before long work.
absl::Status CheckWritable(const std::string& path);

}  // namespace apcc

#endif  // APCC_SUPPORT_FILE_H_
