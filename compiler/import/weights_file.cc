#include "compiler/import/weights_file.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "support/names/names.h"

namespace apcc {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

absl::StatusOr<int64_t> TensorBytes(ElementType type, absl::Span<const int64_t> shape) {
  // Leaves room to add and to widen tensors without further checks.
  constexpr int64_t kMaxBytes = int64_t{1} << 56;
  int64_t extent = ByteWidth(type);
  if (extent == 0) return absl::InvalidArgumentError("it has no element type");
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(extent, std::max<int64_t>(size, 1), &extent) ||
        extent > kMaxBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat(TypeName(type, shape), size < 0 ? " has a negative size" : " is too large"));
    }
  }
  return ElementCount(shape) * ByteWidth(type);
}

absl::StatusOr<proto::FileRange> LocateWeights(const std::string& model_path,
                                               const std::string& location, int64_t offset,
                                               int64_t bytes) {
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  // Download caches keep a model and its data as links into one other folder.
  const fs::path linked_folder = fs::canonical(model_path, error).parent_path();
  const fs::path file = fs::weakly_canonical(folder / location, error);
  if (!error && !IsWithin(file, folder) && !IsWithin(file, linked_folder)) {
    return absl::PermissionDeniedError(
        absl::StrCat("its data file ", Quoted(location),
                     " is outside the model's folder; keep it beside the model"));
  }
  const auto size = static_cast<int64_t>(fs::file_size(file, error));
  if (error) {
    return absl::NotFoundError(absl::StrCat("its data file ", Quoted((folder / location).string()),
                                            " cannot be read (", error.message(),
                                            "); copy it along with the model"));
  }
  if (offset < 0 || bytes > size || offset > size - bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("it needs ", bytes, " bytes at offset ", offset, " of ", Quoted(file.string()),
                     ", which has ", size, "; the file is truncated or belongs to another model"));
  }
  proto::FileRange range;
  range.set_path(file.string());
  range.set_offset(offset);
  range.set_file_bytes(size);
  return range;
}

}  // namespace apcc
