// Reads the `job` and `cluster` options within a pass.
#ifndef APCC_PASSES_SUPPORT_JOB_OPTION_H_
#define APCC_PASSES_SUPPORT_JOB_OPTION_H_

#include <optional>
#include <string>
#include <string_view>

#include "ir/cluster/cluster.h"
#include "mlir/IR/Operation.h"
#include "proto/job.pb.h"

namespace apcc {

// Without the annotations, which the IR carries.
std::string JobToOption(proto::Job job);
// Reports an error on `program` if `text` is no Job.
std::optional<proto::Job> JobFromOption(std::string_view text, mlir::Operation* program);
// Likewise, for what cluster_option.h reads.
std::optional<Cluster> ClusterFromOption(std::string_view text, mlir::Operation* program);

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_JOB_OPTION_H_
