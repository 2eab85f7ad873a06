// The flags for ranks that run in processes of their own.
#ifndef APCC_COMMANDS_LAUNCH_FLAGS_H_
#define APCC_COMMANDS_LAUNCH_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "commands/console.h"
#include "commands/flag.h"
#include "runtime/launch/launch.h"
#include "runtime/session_options.h"

namespace apcc::cli {

class LaunchFlags {
 public:
  FlagGroup Declare();
  // Completes `session`. Fails on what the launcher of this process, if it has one, cannot run.
  absl::StatusOr<launch::Options> Apply(const std::optional<launch::Identity>& identity,
                                        runtime::SessionOptions& session, Console& console) const;
  // For apcc as its own launcher, on this machine's GPUs.
  absl::Status CheckCanStartRanks(int64_t count, const std::string& plan_path) const;

 private:
  bool share_gpus_ = false;
  bool synchronous_sends_ = false;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_LAUNCH_FLAGS_H_
