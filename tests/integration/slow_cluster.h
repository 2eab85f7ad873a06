// A cluster on which even a toy's matmuls and collectives are worth cutting into pieces.
#ifndef APCC_TESTS_INTEGRATION_SLOW_CLUSTER_H_
#define APCC_TESTS_INTEGRATION_SLOW_CLUSTER_H_

#include "proto/cluster.pb.h"

namespace apcc {

inline proto::Cluster SlowCluster() {
  proto::Cluster cluster;
  cluster.set_nodes(1);
  cluster.set_devices_per_node(32);
  proto::Device& device = *cluster.mutable_device();
  device.set_memory_bytes(int64_t{1} << 34);
  device.set_memory_bytes_per_second(1e15);
  device.set_f32_flops_per_second(1e7);
  device.set_f16_flops_per_second(1e7);
  cluster.mutable_local_link()->set_bytes_per_second(1e6);
  return cluster;
}

}  // namespace apcc

#endif  // APCC_TESTS_INTEGRATION_SLOW_CLUSTER_H_
