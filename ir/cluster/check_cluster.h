// Whether a cluster's figures are possible. Private to //ir/cluster.
#ifndef APCC_IR_CLUSTER_CHECK_CLUSTER_H_
#define APCC_IR_CLUSTER_CHECK_CLUSTER_H_

#include "absl/status/status.h"
#include "proto/cluster.pb.h"

namespace apcc {

// Names the field at fault. The bounds keep every time that is derived from a figure finite.
absl::Status CheckCluster(const proto::Cluster& message);

}  // namespace apcc

#endif  // APCC_IR_CLUSTER_CHECK_CLUSTER_H_
