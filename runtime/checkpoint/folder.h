// The folder that a run saves to, as the one process that may change it sees it.
//
//   DIR/checkpoint.json                            names the folder below
//   DIR/step-100-5f3a9c01/rank-0.safetensors
//
// A save fills a new folder of shards, and then replaces the index in one rename.
#ifndef APCC_RUNTIME_CHECKPOINT_FOLDER_H_
#define APCC_RUNTIME_CHECKPOINT_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "proto/checkpoint.pb.h"
#include "runtime/launch/descriptor.h"

namespace apcc::checkpoint {

std::string ShardName(int64_t rank);

class Folder {
 public:
  // Creates it if need be, and locks it. Fails if another run has the lock, or if it has an index
  // that cannot be read, since there is no telling what that one needs.
  static absl::StatusOr<Folder> Open(const std::string& path);

  bool has_checkpoint() const { return !current_.empty(); }

  // Makes an empty folder for shards, and gives its name.
  absl::StatusOr<std::string> Begin(int64_t step) const;
  // The shards of `index` must be on the disk. On success, so is the checkpoint.
  absl::Status Commit(proto::Checkpoint index);
  // Removes what saves have written and the index does not need, and nothing else. What cannot be
  // removed is left to the next call.
  void Sweep() const;

 private:
  Folder(std::filesystem::path path, launch::Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  launch::Descriptor lock_;
  // The folder of shards that the index names, and one that it may name again after a crash.
  std::string current_;
  std::string previous_;
};

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_FOLDER_H_
