#include "runtime/local_ranks.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/cuda/ranks.h"
#include "runtime/peers.h"
#include "runtime/transport/in_process.h"
#include "support/errors.h"

namespace apcc::runtime {
namespace {

absl::Status CheckFits(const plan::Plan& plan, int threads_per_rank) {
  // A sum of many large arenas could overflow an integer.
  double bytes = 0;
  int64_t threads = 0;
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) {
    const proto::Stage& stage = plan.message().stages(plan.StageOf(rank));
    bytes += static_cast<double>(stage.arena_bytes());
    threads += std::max<int64_t>(stage.streams(), 1) + threads_per_rank - 1;
  }
  absl::Status status = cpu::CheckMemoryIsAvailable(bytes);
  if (status.ok()) status = cpu::CheckThreadsCanStart(threads);
  if (status.ok()) return status;
  return {status.code(),
          absl::StrCat("this machine cannot run the plan's ", plan.world_size(),
                       plan.world_size() == 1 ? " rank: " : " ranks: ", status.message(),
                       "; compile for fewer ranks or a smaller batch, or use fewer threads")};
}

}  // namespace

absl::StatusOr<std::vector<Rank>> CreateLocalRanks(const plan::Plan& plan, Specializer specialize,
                                                   const cpu::BackendOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckFits(plan, options.threads));
  std::vector<plan::RankProgram> programs;
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) {
    ABSL_ASSIGN_OR_RETURN(programs.emplace_back(), specialize(rank));
  }
  return CreateLocalRanks(std::move(programs), options);
}

absl::StatusOr<std::vector<Rank>> CreateLocalRanks(std::vector<plan::RankProgram> programs,
                                                   const cpu::BackendOptions& options) {
  std::vector<std::unique_ptr<Transport>> transports =
      CreateInProcessTransports(std::ssize(programs));
  std::vector<Rank> ranks;
  for (size_t i = 0; i < programs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend,
                          cpu::CreateBackend(programs[i], options));
    ranks.push_back({std::move(programs[i]), std::move(backend), std::move(transports[i])});
  }
  return ranks;
}

absl::StatusOr<std::vector<Rank>> CreateLocalGpuRanks(const plan::Plan& plan,
                                                      Specializer specialize,
                                                      const cuda::Options& options) {
  ABSL_ASSIGN_OR_RETURN(const int devices, cuda::CountDevices());
  if (devices < plan.world_size()) {
    return Invalid("the plan has ", plan.world_size(), " ranks, but this process sees ", devices,
                   devices == 1 ? " GPU" : " GPUs",
                   "; compile for fewer ranks, or look at CUDA_VISIBLE_DEVICES");
  }
  std::vector<cuda::Placement> placements;
  for (int rank = 0; rank < plan.world_size(); ++rank) {
    ABSL_ASSIGN_OR_RETURN(plan::RankProgram program, specialize(rank));
    placements.push_back({std::move(program), rank});
  }
  static absl::NoDestructor<NoPeers> no_peers;
  return cuda::CreateRanks(std::move(placements), plan.world_size(), *no_peers, options);
}

}  // namespace apcc::runtime
