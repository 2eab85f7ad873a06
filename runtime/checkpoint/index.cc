#include "runtime/checkpoint/index.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "support/errors.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/proto_file/proto_file.h"
#include "support/rounding.h"

namespace apcc::checkpoint {
namespace {

// Of steps, and of the rows that they took. It leaves room to go on counting.
constexpr int64_t kMaxCount = int64_t{1} << 60;

bool IsPlainName(std::string_view name) {
  return name != ".." && !absl::StrContains(name, '/') && !absl::StrContains(name, '\0');
}

std::string IndexPath(const std::string& folder) {
  return std::filesystem::path(folder) / kIndexName;
}

void SetChecksum(proto::Checkpoint& index) {
  index.clear_checksum();
  index.set_checksum(Checksum(index.SerializeAsString()));
}

bool LiesWithin(const proto::Piece::Runs& runs, int64_t size) {
  if (runs.starts().empty() || runs.starts_size() != runs.lengths_size()) return false;
  int64_t end = 0;
  for (int i = 0; i < runs.starts_size(); ++i) {
    if (runs.starts(i) < end || runs.lengths(i) <= 0 || runs.lengths(i) > size - runs.starts(i)) {
      return false;
    }
    end = runs.starts(i) + runs.lengths(i);
  }
  return true;
}

// `unclaimed` has the bytes of each file that no piece has yet. Pieces that shared bytes could make
// a tensor of any size from a small file.
bool IsSound(const proto::Checkpoint& index, const proto::StoredTensor& tensor,
             std::vector<int64_t>& unclaimed) {
  const int64_t width = ByteWidth(tensor.type());
  int64_t missing = width;
  // Zeros are left out, so that no part of the shape overflows either.
  int64_t bound = width;
  for (int64_t size : tensor.shape()) {
    if (size < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound)) return false;
    missing *= size;
  }
  for (const proto::Piece& piece : tensor.pieces()) {
    if (piece.file() < 0 || piece.file() >= index.files_size() ||
        !std::ranges::equal(piece.dims(), tensor.shape(), LiesWithin)) {
      return false;
    }
    const proto::ShardFile& file = index.files(piece.file());
    const int64_t bytes = RegionElements(RegionOf(piece)) * width;
    if (bytes > missing || bytes > unclaimed[piece.file()] || piece.offset() < 0 ||
        bytes > file.bytes() - file.header_bytes() - piece.offset() ||
        piece.checksums_size() != DivideUp(bytes, index.block_bytes())) {
      return false;
    }
    missing -= bytes;
    unclaimed[piece.file()] -= bytes;
  }
  return width > 0 && missing == 0;
}

// Empty if there is none.
std::string FindFault(proto::Checkpoint& index) {
  const uint32_t stored = index.checksum();
  SetChecksum(index);
  if (index.format_version() == 0 || index.checksum() != stored) return "its checksum is wrong";
  if (index.step() < 0 || index.next_batch() < 0 || index.batch_size() < 0 ||
      index.block_bytes() <= 0 || index.step() > kMaxCount ||
      index.next_batch() > kMaxCount / std::max<int64_t>(index.batch_size(), 1)) {
    return "a count in it is out of range";
  }
  std::vector<int64_t> unclaimed;
  for (const proto::ShardFile& file : index.files()) {
    if (!IsPlainName(index.folder()) || !IsPlainName(file.name())) {
      return absl::StrCat("the shard ", Quoted(absl::StrCat(index.folder(), "/", file.name())),
                          " leads outside the checkpoint's folder");
    }
    if (file.header_bytes() < 0 || file.header_bytes() > file.bytes()) {
      return absl::StrCat("the header of ", Quoted(file.name()), " does not fit that file");
    }
    unclaimed.push_back(file.bytes() - file.header_bytes());
  }
  for (const proto::StoredTensor& tensor : index.tensors()) {
    if (!IsSound(index, tensor, unclaimed)) {
      return absl::StrCat("the pieces of ", Quoted(tensor.name()), " do not make up that tensor");
    }
  }
  return "";
}

}  // namespace

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

bool IsWeight(const proto::StoredTensor& tensor) {
  return tensor.role() == proto::StoredTensor::PARAMETER ||
         tensor.role() == proto::StoredTensor::BUFFER;
}

runtime::TensorSpec SpecOf(const proto::StoredTensor& tensor) {
  return {
      std::string(tensor.name()), tensor.type(), {tensor.shape().begin(), tensor.shape().end()}};
}

Region RegionOf(const proto::Piece& piece) {
  Region region;
  for (const proto::Piece::Runs& dim : piece.dims()) {
    std::vector<Run>& runs = region.emplace_back();
    for (int i = 0; i < dim.starts_size(); ++i) runs.push_back({dim.starts(i), dim.lengths(i)});
  }
  return region;
}

void SetRegion(const Region& region, proto::Piece& piece) {
  for (const std::vector<Run>& runs : region) {
    proto::Piece::Runs& dim = *piece.add_dims();
    for (const Run& run : runs) {
      dim.add_starts(run.start);
      dim.add_lengths(run.length);
    }
  }
}

absl::StatusOr<proto::Checkpoint> ReadIndex(const std::string& folder) {
  ABSL_RETURN_IF_ERROR(RefuseForeignFile(folder, FirstBytesOf(folder),
                                         "a checkpoint is a folder that `apcc run --save` wrote"));
  const std::string path = IndexPath(folder);
  proto::Checkpoint index;
  const absl::Status status = ReadProtoFile(path, kFormatVersion, index);
  if (absl::IsNotFound(status)) {
    return absl::NotFoundError(absl::StrCat(Quoted(folder), " holds no checkpoint: it has no ",
                                            kIndexName, ", which a complete --save writes"));
  }
  ABSL_RETURN_IF_ERROR(status);
  const std::string fault = FindFault(index);
  if (fault.empty()) return index;
  return Invalid(Quoted(path), " is damaged: ", fault);
}

absl::Status WriteIndex(const std::string& folder, proto::Checkpoint index) {
  index.set_format_version(kFormatVersion);
  SetChecksum(index);
  return WriteProtoFile(IndexPath(folder), index);
}

}  // namespace apcc::checkpoint
