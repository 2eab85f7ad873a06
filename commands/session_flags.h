// The flags of the commands that run a plan.
#ifndef APCC_COMMANDS_SESSION_FLAGS_H_
#define APCC_COMMANDS_SESSION_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/flag.h"
#include "runtime/session.h"

namespace apcc::cli {

class SessionFlags {
 public:
  FlagGroup Declare();
  // Only those that say where to run, for a command without a model.
  FlagGroup DeclareMachine();
  absl::Status Apply(runtime::SessionOptions& options) const;
  const std::vector<std::string>& weights_paths() const { return weights_paths_; }
  bool has_seed() const { return seed_.has_value(); }

 private:
  std::string backend_ = "cpu";
  bool no_cuda_graph_ = false;
  std::optional<int64_t> threads_;
  std::vector<std::string> weights_paths_;
  std::vector<std::string> renamings_;
  std::optional<int64_t> seed_;
  std::optional<double> timeout_seconds_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_SESSION_FLAGS_H_
