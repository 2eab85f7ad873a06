#include "compiler/import/weights_file.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/model_limits.h"
#include "support/errors.h"
#include "support/foreign_file.h"
#include "support/home_folder.h"
#include "support/names/names.h"
#include "support/range_fingerprint.h"

namespace apcc {

absl::StatusOr<int64_t> TensorBytes(ElementType type, absl::Span<const int64_t> shape) {
  int64_t extent = ByteWidth(type);
  if (extent == 0) return Invalid("it has no element type");
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(extent, std::max<int64_t>(size, 1), &extent) ||
        extent > kMaxTensorBytes) {
      return Invalid(TypeName(type, shape), size < 0 ? " has a negative size"
                                                     : absl::StrCat(" is too large; the limit is ",
                                                                    kMaxTensorBytes, " bytes"));
    }
  }
  return ElementCount(shape) * ByteWidth(type);
}

absl::StatusOr<proto::FileRange> LocateWeights(const std::string& model_path,
                                               const std::string& location, int64_t offset,
                                               int64_t bytes) {
  constexpr int64_t kLargestLfsPointer = 1024;
  const HomeFolder home(model_path);
  if (!home.Holds(location)) {
    return absl::PermissionDeniedError(
        absl::StrCat("its data file ", Quoted(location),
                     " is outside the model's folder; keep it beside the model"));
  }
  // Under the name that the model gives it, which a copy beside the plan has too.
  const std::string file = home.PathOf(location);
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(file, error));
  if (error == std::errc::no_such_file_or_directory) {
    return absl::NotFoundError(absl::StrCat("its weights file ", Quoted(file),
                                            " is missing; copy it along with the model"));
  }
  if (error) {
    return absl::NotFoundError(absl::StrCat("its data file ", Quoted(file), " cannot be read (",
                                            error.message(), "); copy it along with the model"));
  }
  if (size <= kLargestLfsPointer) ABSL_RETURN_IF_ERROR(RefuseLfsPointer(file, FirstBytesOf(file)));
  if (offset < 0 || bytes > size || offset > size - bytes) {
    return Invalid("it needs ", bytes, " bytes at offset ", offset, " of ", Quoted(file),
                   ", which has ", size, "; the file is truncated or belongs to another model");
  }
  proto::FileRange range;
  range.set_path(file);
  range.set_offset(offset);
  range.set_file_bytes(size);
  ABSL_ASSIGN_OR_RETURN(const uint64_t fingerprint, RangeFingerprint(file, offset, bytes));
  range.set_fingerprint(fingerprint);
  return range;
}

}  // namespace apcc
