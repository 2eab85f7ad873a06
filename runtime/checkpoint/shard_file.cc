#include "runtime/checkpoint/shard_file.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/layout/region.h"
#include "runtime/checkpoint/folder.h"
#include "runtime/checkpoint/index.h"
#include "runtime/safetensors.h"
#include "support/file.h"
#include "support/names/names.h"

namespace apcc::checkpoint {
namespace {

bool IsFinite(ElementType type, std::string_view bytes) {
  bool is_finite = true;
  if (type == proto::F32) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &bytes[at], sizeof(float));
      is_finite &= std::isfinite(value);
    }
    return is_finite;
  }
  for (size_t at = 0; at < bytes.size(); at += ByteWidth(type)) {
    is_finite &= std::isfinite(LoadDouble(type, &bytes[at]));
  }
  return is_finite;
}

absl::Status Describe(const std::filesystem::path& path, int64_t data_bytes,
                      proto::ShardFile& file) {
  ABSL_ASSIGN_OR_RETURN(const MappedFile mapped, MappedFile::Open(path));
  file.set_name(path.filename().string());
  file.set_bytes(std::ssize(mapped.contents()));
  file.set_header_bytes(file.bytes() - data_bytes);
  file.set_header_checksum(Checksum(mapped.contents().substr(0, file.header_bytes())));
  return absl::OkStatus();
}

}  // namespace

ShardFiles::ShardFiles(const plan::Plan& plan)
    : plan_(plan), state_(StateOf(plan)), writers_(state_.size()) {
  std::vector<int64_t> bytes;
  bytes.reserve(state_.size());
  for (const StateTensor& tensor : state_) {
    bytes.push_back(ShardingOf(tensor).LargestShardElements() *
                    ByteWidth(tensor.description.type()));
  }
  std::vector<int> largest_first(state_.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](int i) { return bytes[i]; });

  std::map<std::pair<std::string, Axes>, std::vector<int64_t>> loads;
  for (int i : largest_first) {
    const Sharding& sharding = ShardingOf(state_[i]);
    const Axes replicated = sharding.ReplicatedAxes();
    std::vector<int64_t>& load = loads[{sharding.mesh.name(), replicated}];
    load.resize(GroupSize(replicated));
    writers_[i] = std::ranges::min_element(load) - load.begin();
    load[writers_[i]] += bytes[i];
  }
}

absl::StatusOr<proto::Checkpoint> ShardFiles::Write(int64_t rank, const std::string& folder,
                                                    ShardSource source) const {
  // It has an entry for each of `state_`.
  proto::Checkpoint part;
  std::vector<runtime::TensorSpec> specs;
  std::vector<int> written;
  for (int i = 0; i < std::ssize(state_); ++i) {
    proto::StoredTensor& tensor = *part.add_tensors();
    const Sharding& sharding = ShardingOf(state_[i]);
    if (!sharding.mesh.Contains(rank)) continue;
    const Coordinates at = sharding.mesh.CoordinatesOf(rank);
    const Region region = ShardRegion(sharding, at);
    if (IndexAlong(at, sharding.ReplicatedAxes()) != writers_[i] || RegionElements(region) == 0) {
      continue;
    }
    SetRegion(region, *tensor.add_pieces());
    specs.emplace_back(SpecOf(state_[i].description)).shape = RegionShape(region);
    written.push_back(i);
  }
  ABSL_RETURN_IF_ERROR(AddCounts(rank, source, part));
  if (specs.empty()) return part;

  int64_t offset = 0;
  const auto bytes_of = [&](int entry) -> absl::StatusOr<std::string> {
    const StateTensor& tensor = state_[written[entry]];
    ABSL_ASSIGN_OR_RETURN(std::string bytes, source(tensor.index));
    // The loss shows it only a step later, when the last good checkpoint would be gone.
    if (tensor.description.trained() && !IsFinite(specs[entry].type, bytes)) {
      return absl::AbortedError(absl::StrCat(Quoted(specs[entry].name),
                                             " is not finite; look at that batch, or lower --lr"));
    }
    proto::Piece& piece = *part.mutable_tensors(written[entry])->mutable_pieces(0);
    piece.set_offset(std::exchange(offset, offset + std::ssize(bytes)));
    for (size_t at = 0; at < bytes.size(); at += kBlockBytes) {
      piece.add_checksums(Checksum(std::string_view(bytes).substr(at, kBlockBytes)));
    }
    return bytes;
  };
  const std::filesystem::path path = std::filesystem::path(folder) / ShardName(rank);
  ABSL_RETURN_IF_ERROR(runtime::WriteSafetensors(path, specs, bytes_of));
  ABSL_RETURN_IF_ERROR(Describe(path, offset, *part.add_files()));
  return part;
}

proto::Checkpoint ShardFiles::Combine(std::vector<proto::Checkpoint> parts) const {
  proto::Checkpoint index;
  index.set_block_bytes(kBlockBytes);
  for (const StateTensor& tensor : state_) *index.add_tensors() = tensor.description;
  for (proto::Checkpoint& part : parts) {
    for (int i = 0; i < part.tensors_size(); ++i) {
      for (proto::Piece& piece : *part.mutable_tensors(i)->mutable_pieces()) {
        piece.set_file(index.files_size());
      }
      index.mutable_tensors(i)->MergeFrom(part.tensors(i));
    }
    index.mutable_files()->MergeFrom(part.files());
  }
  return index;
}

const Sharding& ShardFiles::ShardingOf(const StateTensor& tensor) const {
  return plan_.shardings()[plan_.message().tensors(tensor.index).sharding()];
}

absl::Status ShardFiles::AddCounts(int64_t rank, ShardSource source,
                                   proto::Checkpoint& part) const {
  std::map<int, std::string> counts;
  for (int i = 0; i < std::ssize(state_); ++i) {
    const std::optional<Counter> counter = state_[i].counter;
    if (!counter || ShardingOf(state_[i]).mesh.ranks().front() != rank) continue;
    if (!counts.contains(counter->tensor)) {
      ABSL_ASSIGN_OR_RETURN(counts[counter->tensor], source(counter->tensor));
    }
    const ElementType type = plan_.message().tensors(counter->tensor).type();
    part.mutable_tensors(i)->set_optimizer_steps(
        LoadInt(type, &counts[counter->tensor][counter->element * ByteWidth(type)]));
  }
  return absl::OkStatus();
}

}  // namespace apcc::checkpoint
