#include "runtime/weights_range.h"

#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "support/errors.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/range_fingerprint.h"

namespace apcc::runtime {
namespace {

absl::StatusOr<MappedFile> OpenAt(const std::string& path, const proto::FileRange& range,
                                  int64_t bytes) {
  const auto stale = [](const auto&... parts) {
    return Invalid(parts...,
                   "; recompile the plan, or give the values that you mean with --weights");
  };
  ABSL_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const int64_t size = std::ssize(file.contents());
  if (size != range.file_bytes()) {
    ABSL_RETURN_IF_ERROR(RefuseLfsPointer(path, file.contents()));
    return stale(Quoted(path), " has ", size, " bytes, but had ", range.file_bytes(),
                 " when the plan was compiled");
  }
  if (range.offset() < 0 || bytes > size - range.offset()) {
    return stale("its ", bytes, " bytes at offset ", range.offset(), " lie outside ", Quoted(path));
  }
  if (range.fingerprint() == 0) return file;
  ABSL_ASSIGN_OR_RETURN(const uint64_t found, RangeFingerprint(path, range.offset(), bytes));
  if (found == range.fingerprint()) return file;
  return stale(Quoted(path), " holds other values than when the plan was compiled");
}

}  // namespace

absl::StatusOr<MappedFile> OpenWeightsRange(const proto::FileRange& range, int64_t bytes,
                                            const std::string& fallback_folder) {
  const std::filesystem::path path = range.path();
  absl::StatusOr<MappedFile> file = OpenAt(path, range, bytes);
  const bool is_missing = absl::IsNotFound(file.status());
  // Only a fingerprint shows that a copy is better than the file that is there.
  if (!fallback_folder.empty() && (is_missing || (!file.ok() && range.fingerprint() != 0))) {
    absl::StatusOr<MappedFile> copy = OpenAt(fallback_folder / path.filename(), range, bytes);
    if (copy.ok() || is_missing) file = std::move(copy);
  }
  if (!absl::IsNotFound(file.status())) return file;
  return absl::NotFoundError(absl::StrCat(
      "its weights file ", Quoted(range.path()),
      " is missing; put it back or beside the plan, or give the values with --weights"));
}

}  // namespace apcc::runtime
