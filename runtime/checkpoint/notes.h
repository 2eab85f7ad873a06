// Lines of text among a checkpoint's shards, for what its index has no place for.
#ifndef APCC_RUNTIME_CHECKPOINT_NOTES_H_
#define APCC_RUNTIME_CHECKPOINT_NOTES_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace apcc::checkpoint {

// Tells the data of its run from other data.
inline constexpr char kDataNoteName[] = "data.txt";
// A learning rate that the caller has set, and then the plan's own, which that replaced.
inline constexpr char kLrNoteName[] = "lr.txt";

// Writes nothing for an empty `line`.
absl::Status WriteNote(const std::string& shards_folder, std::string_view name,
                       std::string_view line);
// Empty if the checkpoint in `folder` has none.
absl::StatusOr<std::string> ReadNote(const std::string& folder, const std::string& shards_name,
                                     std::string_view name);

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_NOTES_H_
