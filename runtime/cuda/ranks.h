// Ranks on GPUs, joined by NCCL. This is all that the rest of apcc sees of CUDA, and it needs none
// of NVIDIA's headers. Each function fails with Unimplemented, and names the cause, if the driver
// or a library is missing or too old, or if apcc was built without the toolkit.
#ifndef APCC_RUNTIME_CUDA_RANKS_H_
#define APCC_RUNTIME_CUDA_RANKS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/rank_program.h"
#include "runtime/cuda/options.h"
#include "runtime/peers.h"
#include "runtime/rank.h"

namespace apcc::cuda {

// At least 1. Takes no memory on any.
absl::StatusOr<int> CountDevices();

struct DeviceSummary {
  // "NVIDIA H100 80GB HBM3".
  std::string name;
  int64_t free_bytes = 0;
  // "0000:3b:00", which is the same in every process of a host, whatever each one sees.
  std::string pci_address;
  int multiprocessors = 0;
};
// From then on, this process holds a context on the device.
absl::StatusOr<DeviceSummary> DescribeDevice(int ordinal);

struct Placement {
  plan::RankProgram program;
  int device = 0;
};

// This process's ranks, of a world of `world_size`. All of `peers` call it together, also those
// that have no rank. `peers` must outlast the ranks.
absl::StatusOr<std::vector<runtime::Rank>> CreateRanks(std::vector<Placement> placements,
                                                       int64_t world_size, runtime::Peers& peers,
                                                       const Options& options);

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_RANKS_H_
