// The flags that give a run its batches.
#ifndef APCC_COMMANDS_DATA_FLAGS_H_
#define APCC_COMMANDS_DATA_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "commands/flag.h"
#include "ir/plan/plan.h"
#include "runtime/data.h"
#include "runtime/session_options.h"

namespace apcc::cli {

// A repeatable flag that refuses an empty value.
Flag PathsFlag(FlagText text, std::vector<std::string>& target);

// The safetensors files at `paths`, or in those that are folders. A bad folder gives none.
std::vector<std::string> FilesAt(absl::Span<const std::string> paths);

// In a job, the data gives only the rows that this process's rank uses.
absl::StatusOr<runtime::DataFile> OpenBatches(absl::Span<const std::string> paths, bool shuffle,
                                              const plan::Plan& plan,
                                              const runtime::SessionOptions& options);

struct DataFlags {
  FlagGroup Declare();

  std::vector<std::string> paths;
  bool shuffle = false;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_DATA_FLAGS_H_
