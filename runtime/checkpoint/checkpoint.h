// A saved checkpoint, from which any region of any tensor can be read.
//
//   ABSL_ASSIGN_OR_RETURN(Checkpoint checkpoint, Checkpoint::Open("run1"));
//   ABSL_ASSIGN_OR_RETURN(std::string rows,
//                         checkpoint.Read(checkpoint.index().tensors(0), region));
#ifndef APCC_RUNTIME_CHECKPOINT_CHECKPOINT_H_
#define APCC_RUNTIME_CHECKPOINT_CHECKPOINT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/checkpoint/index.h"
#include "support/file.h"

namespace apcc::checkpoint {

// Thread-safe. It stays readable if a later save replaces it, and so keeps its room on the disk.
class Checkpoint {
 public:
  // Reads only the index. Fails, naming it, on a shard that is missing or has another size.
  static absl::StatusOr<Checkpoint> Open(const std::string& folder);

  const std::string& folder() const { return folder_; }
  const proto::Checkpoint& index() const { return index_; }
  // The index's and the shards'.
  std::vector<std::string> Paths() const;

  // A region of one of the index's tensors, dense and row-major. Reads only the blocks that hold
  // some of it, and fails with InvalidArgument, naming the shard, if one of those is damaged.
  absl::StatusOr<std::string> Read(const proto::StoredTensor& tensor, const Region& region) const;

 private:
  Checkpoint() = default;

  std::string PathOf(const proto::ShardFile& file) const;
  absl::Status Damaged(const proto::ShardFile& file, std::string_view how) const;
  // `part` counts within the piece, whose shape is `shape`.
  absl::StatusOr<std::string> ReadPart(const proto::StoredTensor& tensor, const proto::Piece& piece,
                                       const Shape& shape, const Region& part) const;

  std::string folder_;
  proto::Checkpoint index_;
  // As in the index.
  std::vector<MappedFile> files_;
};

// Writes the parameters and buffers as one safetensors file, a tied one under each of its names.
// One tensor is in memory at a time. Gives the number of names.
absl::StatusOr<int> Merge(const Checkpoint& checkpoint, const std::string& path, bool only_trained);

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_CHECKPOINT_H_
