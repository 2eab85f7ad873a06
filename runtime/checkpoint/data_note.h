// A line among a checkpoint's shards that tells the data of its run from other data.
#ifndef APCC_RUNTIME_CHECKPOINT_DATA_NOTE_H_
#define APCC_RUNTIME_CHECKPOINT_DATA_NOTE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace apcc::checkpoint {

inline constexpr char kDataNoteName[] = "data.txt";

// Writes nothing for an empty `identity`.
absl::Status WriteDataNote(const std::string& shards_folder, std::string_view identity);
// Empty if the checkpoint in `folder` has none.
absl::StatusOr<std::string> ReadDataNote(const std::string& folder, const std::string& shards_name);

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_DATA_NOTE_H_
