// `estimate --trace`: the simulated step as a Perfetto file.
#ifndef APCC_COMMANDS_TRACE_FLAGS_H_
#define APCC_COMMANDS_TRACE_FLAGS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/console.h"
#include "commands/flag.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"

namespace apcc::cli {

class TraceFlags {
 public:
  FlagGroup Declare();
  // Does nothing without --trace. Notes what the file leaves out. It may not replace any of
  // `inputs`.
  absl::Status Write(const plan::Plan& plan, std::vector<std::string> inputs,
                     const Cluster& cluster, Console& console) const;

 private:
  absl::Status AddRanks(const std::string& text);
  absl::StatusOr<std::vector<int64_t>> NamedRanks(int64_t world_size) const;

  std::string path_;
  // The first and the last rank of each.
  std::vector<std::pair<int64_t, int64_t>> ranges_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_TRACE_FLAGS_H_
