// The one rank of a plan that this process runs, as part of a job. All ranks call these in turn.
#ifndef APCC_RUNTIME_JOB_RANK_H_
#define APCC_RUNTIME_JOB_RANK_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "runtime/cpu/backend/cpu_backend.h"
#include "runtime/cuda/options.h"
#include "runtime/launch/job.h"
#include "runtime/launch/resources.h"
#include "runtime/local_ranks.h"
#include "runtime/mpi/mpi.h"
#include "runtime/rank.h"
#include "runtime/starting_values.h"

namespace apcc::runtime {

// Ends the job unless all ranks have the same plan, and it has as many ranks as the job.
absl::Status AgreeOnPlan(const launch::Job& job, const plan::Plan& plan);
// A checksum of a few values from each tensor, since a rank reads only its own part of the rest.
std::string SampleStartingValues(const plan::Plan& plan, const Initializers& initializers);

// These fail on all ranks, before any takes memory, if a host or a GPU cannot hold its ranks.
absl::StatusOr<std::vector<Rank>> CreateMpiRank(const launch::Job& job,
                                                launch::BytesOfRank bytes_of,
                                                Specializer specialize,
                                                const cpu::BackendOptions& options,
                                                const mpi::TransportOptions& transport_options);
absl::StatusOr<std::vector<Rank>> CreateGpuRank(const launch::Job& job,
                                                launch::BytesOfRank bytes_of,
                                                Specializer specialize,
                                                const cuda::Options& options);

// Fails on all ranks unless they have the same plan and seed.
absl::StatusOr<std::vector<Rank>> CreateOwnGpuRank(const plan::Plan& plan, const OwnRank& own,
                                                   uint64_t seed, Specializer specialize,
                                                   const cuda::Options& options);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_JOB_RANK_H_
