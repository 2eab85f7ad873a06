#include "runtime/cuda/nccl/nccl_transport.h"

#include <map>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "runtime/cuda/nccl/collective_task.h"
#include "runtime/cuda/nccl/communicators.h"
#include "runtime/cuda/nccl/teams.h"
#include "support/errors.h"

namespace apcc::cuda {
namespace {

class NcclTransport final : public runtime::Transport {
 public:
  NcclTransport(std::shared_ptr<nccl::Communicators> all, nccl::RankCommunicators& own)
      : all_(std::move(all)), own_(own) {}

  // For the scratch memory.
  ~NcclTransport() override { own_.device().MakeCurrent().IgnoreError(); }

  absl::StatusOr<std::unique_ptr<runtime::Task>> Prepare(
      const plan::Instruction& instruction) override {
    ABSL_RETURN_IF_ERROR(own_.device().MakeCurrent());
    return nccl::PrepareCollective(instruction, own_, scratch_[instruction.stream]);
  }

  absl::Status Poll() override { return own_.Poll(); }
  void Abort() override { own_.Abort(); }

 private:
  // Owns `own_`.
  std::shared_ptr<nccl::Communicators> all_;
  nccl::RankCommunicators& own_;
  // By stream.
  std::map<int, nccl::Scratch> scratch_;
};

absl::StatusOr<std::string> MakeId() {
  ABSL_RETURN_IF_ERROR(nccl::LoadLibrary());
  ncclUniqueId id = {};
  ABSL_RETURN_IF_ERROR(APCC_NCCL_STATUS(ncclGetUniqueId, &id));
  return std::string(id.internal, sizeof(id.internal));
}

// NCCL tells ranks on one GPU apart only by their process's NCCL_HOSTID, and two threads would not
// launch in one order.
absl::Status CheckDevicesDiffer(absl::Span<const LocalRank> ranks) {
  std::map<int, int64_t> users;
  for (const LocalRank& rank : ranks) {
    const auto [user, is_first] = users.emplace(rank.device->ordinal(), rank.program->rank);
    if (is_first) continue;
    return Invalid("ranks ", user->second, " and ", rank.program->rank, " are both on GPU ",
                   user->first, ", which NCCL allows only if each has a process of its own");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<runtime::Transport>>> CreateNcclTransports(
    absl::Span<const LocalRank> ranks, int64_t world_size, runtime::Peers& peers,
    absl::Duration timeout) {
  const auto communicators = std::make_shared<nccl::Communicators>(peers, timeout);
  std::vector<const plan::RankProgram*> programs;
  std::vector<std::unique_ptr<runtime::Transport>> transports;
  for (const LocalRank& rank : ranks) {
    programs.push_back(rank.program);
    transports.push_back(std::make_unique<NcclTransport>(
        communicators, communicators->AddRank(rank.program->rank, rank.device)));
  }
  if (world_size == 1) return transports;
  ABSL_RETURN_IF_ERROR(CheckDevicesDiffer(ranks));
  ABSL_ASSIGN_OR_RETURN(const auto teams, nccl::FindTeams(programs, peers, MakeId));
  if (!teams.empty()) ABSL_RETURN_IF_ERROR(nccl::LoadLibrary());
  ABSL_RETURN_IF_ERROR(communicators->Open(teams));
  return transports;
}

}  // namespace apcc::cuda
