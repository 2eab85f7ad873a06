#include "runtime/launch/resources.h"

#include <sched.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/cuda/ranks.h"
#include "runtime/launch/diagnosis.h"
#include "support/errors.h"

namespace apcc::launch {
namespace {

// A sum of many large arenas could overflow an integer.
double TotalBytes(const std::vector<int64_t>& ranks, BytesOfRank bytes_of) {
  double bytes = 0;
  for (int64_t rank : ranks) bytes += static_cast<double>(bytes_of(rank));
  return bytes;
}

// No rank may take memory while another still looks at how much is free.
absl::Status AwaitAll(const Job& job) { return job.Agree({}); }

}  // namespace

absl::StatusOr<int> ShareCores(const Job& job) {
  // A launcher that binds each rank to cores of its own has shared them out already.
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  const std::string_view mask(reinterpret_cast<const char*>(&allowed), sizeof allowed);
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> sharers,
                        job.RanksSharing(absl::StrCat(HostKey(), mask)));
  const int64_t own = std::max<int64_t>(1, cpu::AvailableCores() / std::ssize(sharers));
  // Padded, so that they compare as text.
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> shares,
                        job.peers.Gather(absl::StrFormat("%09d", own)));
  ABSL_ASSIGN_OR_RETURN(const std::string least,
                        job.peers.Broadcast(shares.empty() ? "" : std::ranges::min(shares)));
  int threads = 0;
  if (absl::SimpleAtoi(least, &threads)) return threads;
  return absl::InternalError("the ranks did not all share their cores at the same point");
}

absl::Status CheckHostMemory(const Job& job, BytesOfRank bytes_of) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> ranks, job.RanksSharing(HostKey()));
  const absl::Status status = cpu::CheckMemoryIsAvailable(TotalBytes(ranks, bytes_of));
  if (status.ok()) return AwaitAll(job);
  return job.FailAll({status.code(), absl::StrCat("the host ", HostName(), " cannot run ",
                                                  RankList(ranks), ": ", status.message(),
                                                  "; use more hosts, or compile a smaller batch")});
}

absl::StatusOr<int> ChooseGpu(const Job& job, BytesOfRank bytes_of) {
  ABSL_ASSIGN_OR_RETURN(const int devices, cuda::CountDevices());
  // Some launchers show each process only its own GPU.
  const int ordinal = static_cast<int>(job.identity.local_rank % devices);
  ABSL_ASSIGN_OR_RETURN(const cuda::DeviceSummary gpu, cuda::DescribeDevice(ordinal));
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> ranks,
                        job.RanksSharing(absl::StrCat(HostKey(), gpu.pci_address)));
  const std::string name =
      absl::StrCat("the GPU at ", gpu.pci_address, " on ", HostName(), " (", gpu.name, ")");
  if (ranks.size() > 1 && !job.shares_gpus) {
    return job.FailAll(Invalid(
        RankList(ranks), " would all use ", name,
        "; start one rank per GPU, or pass --share-gpus to check a plan at the cost of speed"));
  }
  if (const double bytes = TotalBytes(ranks, bytes_of); bytes > gpu.free_bytes) {
    return job.FailAll(absl::ResourceExhaustedError(absl::StrFormat(
        "%s cannot run %s: it needs %.2f GiB of memory, and %.2f GiB is free; compile for more "
        "GPUs or a smaller batch",
        name, RankList(ranks), bytes * 0x1p-30, gpu.free_bytes * 0x1p-30)));
  }
  ABSL_RETURN_IF_ERROR(AwaitAll(job));
  return ordinal;
}

absl::StatusOr<int> ChooseGpu(const Job& job) {
  return ChooseGpu(job, [](int64_t /*rank*/) { return int64_t{0}; });
}

}  // namespace apcc::launch
