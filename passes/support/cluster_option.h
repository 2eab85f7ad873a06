// The `cluster` option of passes that price reshards.
#ifndef APCC_PASSES_SUPPORT_CLUSTER_OPTION_H_
#define APCC_PASSES_SUPPORT_CLUSTER_OPTION_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/cluster/cluster.h"

namespace apcc {

std::string ClusterToOption(const Cluster& cluster);
// `text` is a preset or a text proto.
absl::StatusOr<Cluster> ClusterFromOption(std::string_view text);

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_CLUSTER_OPTION_H_
