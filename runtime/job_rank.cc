#include "runtime/job_rank.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/checksum.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/cuda/ranks.h"
#include "runtime/plan_tensors.h"
#include "support/errors.h"
#include "support/proto_file/proto_file.h"

namespace apcc::runtime {
namespace {

constexpr int64_t kSampledElements = 32;

std::string HashOf(const plan::Plan& plan) {
  // It was read from such bytes, so it is not too large.
  return Checksum(DeterministicBytes(plan.message()).value_or(""));
}

}  // namespace

absl::Status AgreeOnPlan(const launch::Job& job, const plan::Plan& plan) {
  ABSL_RETURN_IF_ERROR(job.Agree({{"the plan", "one with the hash " + HashOf(plan)}}));
  if (plan.world_size() == job.size()) return absl::OkStatus();
  return job.FailAll(Invalid("the plan's world size is ", plan.world_size(), ", but ",
                             NameOf(job.identity.launcher), " started ", job.size(),
                             " processes; start one for each rank of the plan"));
}

std::string SampleStartingValues(const plan::Plan& plan, const Initializers& initializers) {
  std::string samples;
  std::array<char, kSampledElements * sizeof(int64_t)> space;
  for (int i = 0; i < std::ssize(initializers); ++i) {
    if (initializers[i] == nullptr) continue;
    const TensorSpec spec = SpecOf(plan, plan.message().tensors(i));
    const int64_t elements = ElementCount(spec.shape);
    const int64_t count = std::min(elements, kSampledElements);
    for (int64_t first : {int64_t{0}, (elements - count) / 2, elements - count}) {
      samples +=
          initializers[i]->Read(first, absl::MakeSpan(space.data(), count * ByteWidth(spec.type)));
    }
  }
  return Checksum(samples);
}

absl::StatusOr<std::vector<Rank>> CreateMpiRank(const launch::Job& job,
                                                launch::BytesOfRank bytes_of,
                                                Specializer specialize,
                                                const cpu::BackendOptions& options,
                                                const mpi::TransportOptions& transport_options) {
  if (job.mpi == nullptr) {
    return Invalid("CPU ranks in several processes need mpiexec or srun");
  }
  ABSL_RETURN_IF_ERROR(launch::CheckHostMemory(job, bytes_of));
  std::vector<Rank> ranks(1);
  Rank& rank = ranks.front();
  ABSL_ASSIGN_OR_RETURN(rank.program, specialize(job.rank()));
  ABSL_RETURN_IF_ERROR(cpu::CheckThreadsCanStart(rank.program.streams + options.threads - 1));
  ABSL_ASSIGN_OR_RETURN(rank.backend, cpu::CreateBackend(rank.program, options));
  job.ReportProgress("setting up MPI");
  ABSL_ASSIGN_OR_RETURN(rank.transport,
                        mpi::CreateTransport(rank.program, *job.mpi, transport_options));
  return ranks;
}

absl::StatusOr<std::vector<Rank>> CreateGpuRank(const launch::Job& job,
                                                launch::BytesOfRank bytes_of,
                                                Specializer specialize,
                                                const cuda::Options& options) {
  job.ReportProgress("opening its GPU");
  std::vector<cuda::Placement> placements(1);
  ABSL_ASSIGN_OR_RETURN(placements[0].device, launch::ChooseGpu(job, bytes_of));
  ABSL_ASSIGN_OR_RETURN(placements[0].program, specialize(job.rank()));
  job.ReportProgress("setting up NCCL");
  return cuda::CreateRanks(std::move(placements), job.size(), job.peers, options);
}

absl::StatusOr<std::vector<Rank>> CreateOwnGpuRank(const plan::Plan& plan, const OwnRank& own,
                                                   uint64_t seed, Specializer specialize,
                                                   const cuda::Options& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> facts,
                        own.peers->AllGather(absl::StrCat(HashOf(plan), " ", seed)));
  if (const auto other = std::ranges::adjacent_find(facts, std::not_equal_to());
      other != facts.end()) {
    const int64_t rank = other - facts.begin();
    return Invalid("ranks ", rank, " and ", rank + 1, " disagree on the plan or the seed");
  }
  std::vector<cuda::Placement> placements(1);
  placements[0].device = own.device;
  ABSL_ASSIGN_OR_RETURN(placements[0].program, specialize(own.rank));
  return cuda::CreateRanks(std::move(placements), plan.world_size(), *own.peers, options);
}

}  // namespace apcc::runtime
