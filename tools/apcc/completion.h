// Scripts with which a shell completes commands, flags and their choices.
#ifndef APCC_TOOLS_APCC_COMPLETION_H_
#define APCC_TOOLS_APCC_COMPLETION_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "apcc/commands.h"

namespace apcc::cli {

// `shell` is bash, zsh or fish.
absl::StatusOr<std::string> CompletionScript(std::string_view shell,
                                             const std::vector<api::CommandInfo>& commands);

}  // namespace apcc::cli

#endif  // APCC_TOOLS_APCC_COMPLETION_H_
