#include "runtime/checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/layout/region.h"
#include "runtime/safetensors.h"
#include "support/errors.h"
#include "support/foreign_file.h"
#include "support/home_folder.h"
#include "support/names/names.h"

namespace apcc::checkpoint {

absl::StatusOr<Checkpoint> Checkpoint::Open(const std::string& folder) {
  Checkpoint checkpoint;
  checkpoint.folder_ = folder;
  ABSL_ASSIGN_OR_RETURN(checkpoint.index_, ReadIndex(folder));
  const HomeFolder home(std::filesystem::path(folder) / kIndexName);
  for (const proto::ShardFile& file : checkpoint.index_.files()) {
    if (!home.Holds(std::filesystem::path(checkpoint.index_.folder()) / file.name())) {
      return absl::PermissionDeniedError(
          absl::StrCat("the shard ", Quoted(checkpoint.PathOf(file)),
                       " leads outside the checkpoint's folder; put the file itself there"));
    }
    absl::StatusOr<MappedFile> mapped = MappedFile::Open(checkpoint.PathOf(file));
    if (absl::IsNotFound(mapped.status())) {
      return Invalid("the shard ", Quoted(checkpoint.PathOf(file)),
                     " is missing; restore it from a copy");
    }
    ABSL_RETURN_IF_ERROR(mapped.status());
    if (std::ssize(mapped->contents()) != file.bytes()) {
      ABSL_RETURN_IF_ERROR(RefuseLfsPointer(checkpoint.PathOf(file), mapped->contents()));
      return checkpoint.Damaged(file, absl::StrCat("it has ", mapped->contents().size(),
                                                   " bytes, but was saved with ", file.bytes()));
    }
    checkpoint.files_.push_back(*std::move(mapped));
  }
  return checkpoint;
}

std::vector<std::string> Checkpoint::Paths() const {
  std::vector<std::string> paths = {std::filesystem::path(folder_) / kIndexName};
  for (const proto::ShardFile& file : index_.files()) paths.push_back(PathOf(file));
  return paths;
}

absl::StatusOr<std::string> Checkpoint::Read(const proto::StoredTensor& tensor,
                                             const Region& region) const {
  const int64_t width = ByteWidth(tensor.type());
  const int64_t total = RegionElements(region) * width;
  std::string bytes;
  for (const proto::Piece& piece : tensor.pieces()) {
    const Region held = RegionOf(piece);
    const Region source = LocalOverlap(held, region);
    if (RegionElements(source) == 0) continue;
    ABSL_ASSIGN_OR_RETURN(std::string part, ReadPart(tensor, piece, RegionShape(held), source));
    if (std::ssize(part) == total) return part;
    bytes.resize(total);
    const char* next = part.data();
    ForEachStretch(LocalOverlap(region, held), RegionShape(region),
                   [&](int64_t first, int64_t count) {
                     std::copy_n(next, count * width, &bytes[first * width]);
                     next += count * width;
                   });
  }
  bytes.resize(total);
  return bytes;
}

std::string Checkpoint::PathOf(const proto::ShardFile& file) const {
  return std::filesystem::path(folder_) / index_.folder() / file.name();
}

absl::Status Checkpoint::Damaged(const proto::ShardFile& file, std::string_view how) const {
  return Invalid("the shard ", Quoted(PathOf(file)), " is damaged: ", how,
                 "; restore it from a copy");
}

absl::StatusOr<std::string> Checkpoint::ReadPart(const proto::StoredTensor& tensor,
                                                 const proto::Piece& piece, const Shape& shape,
                                                 const Region& part) const {
  const proto::ShardFile& file = index_.files(piece.file());
  const std::string_view contents = files_[piece.file()].contents();
  if (Checksum(contents.substr(0, file.header_bytes())) != file.header_checksum()) {
    return Damaged(file, "its header has the wrong checksum");
  }
  const int64_t width = ByteWidth(tensor.type());
  const int64_t block_bytes = index_.block_bytes();
  const std::string_view stored =
      contents.substr(file.header_bytes() + piece.offset(), ElementCount(shape) * width);

  std::string bytes;
  bytes.reserve(RegionElements(part) * width);
  bool is_intact = true;
  // The stretches ascend, so no block before this one needs checking again.
  int64_t block = 0;
  ForEachStretch(part, shape, [&](int64_t first, int64_t count) {
    block = std::max(block, first * width / block_bytes);
    for (; is_intact && block * block_bytes < (first + count) * width; ++block) {
      is_intact =
          Checksum(stored.substr(block * block_bytes, block_bytes)) == piece.checksums(block);
    }
    bytes += stored.substr(first * width, count * width);
  });
  files_[piece.file()].Release(stored);
  if (is_intact) return bytes;
  return Damaged(file, absl::StrCat(Quoted(tensor.name()), " has the wrong checksum"));
}

absl::StatusOr<int> Merge(const Checkpoint& checkpoint, const std::string& path,
                          bool only_trained) {
  std::vector<runtime::TensorSpec> specs;
  std::vector<const proto::StoredTensor*> sources;
  for (const proto::StoredTensor& tensor : checkpoint.index().tensors()) {
    if (!IsWeight(tensor) || (only_trained && !tensor.trained())) continue;
    std::vector<std::string> names = {std::string(tensor.name())};
    names.insert(names.end(), tensor.aliases().begin(), tensor.aliases().end());
    for (const std::string& name : names) {
      specs.emplace_back(SpecOf(tensor)).name = name;
      sources.push_back(&tensor);
    }
  }
  ABSL_RETURN_IF_ERROR(runtime::WriteSafetensors(path, specs, [&](int entry) {
    return checkpoint.Read(*sources[entry], WholeRegion(specs[entry].shape));
  }));
  return specs.size();
}

}  // namespace apcc::checkpoint
