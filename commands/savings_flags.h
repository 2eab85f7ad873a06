// The job flags that save memory: ZeRO, precision and recomputation.
#ifndef APCC_COMMANDS_SAVINGS_FLAGS_H_
#define APCC_COMMANDS_SAVINGS_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "commands/flag.h"
#include "proto/job.pb.h"

namespace apcc::cli {

class SavingsFlags {
 public:
  FlagGroup Declare();
  absl::Status Apply(proto::Job& job) const;

 private:
  void ApplyZeroAxes(proto::Job& job) const;
  absl::Status ApplyZeroGroup(proto::Job& job) const;
  absl::Status ApplyReshardAfterForward(proto::Job& job) const;
  absl::Status ApplyModules(proto::Job& job) const;

  std::optional<int64_t> zero_;
  std::vector<std::string> zero_axes_;
  std::string zero_group_;
  std::string reshard_after_forward_;
  std::optional<int64_t> prefetch_;
  std::optional<int64_t> communicators_;
  std::optional<proto::ElementType> precision_;
  std::optional<proto::ElementType> gradient_precision_;
  std::optional<proto::Recompute> recompute_;
  std::vector<std::string> recompute_modules_;
  bool lean_recompute_ = false;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_SAVINGS_FLAGS_H_
