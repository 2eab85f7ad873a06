#include "commands/launch_flags.h"

#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/cuda/ranks.h"
#include "support/errors.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

// Each holds a context of some hundred MiB on its GPU.
constexpr int64_t kMaxRanksPerGpu = 32;

}  // namespace

FlagGroup LaunchFlags::Declare() {
  return {"PROCESSES",
          {SwitchFlag({"--share-gpus", "",
                       "Let several ranks use one GPU. It is slow, and only for checking a plan"},
                      share_gpus_),
           SwitchFlag({"--synchronous-sends", "",
                       "Under MPI, let no send end before its receive has started, as on GPUs"},
                      synchronous_sends_)}};
}

absl::StatusOr<launch::Options> LaunchFlags::Apply(const std::optional<launch::Identity>& identity,
                                                   runtime::SessionOptions& session,
                                                   Console& console) const {
  const bool on_cpu = session.backend == runtime::BackendKind::kCpu;
  if (share_gpus_ && on_cpu) return Invalid("--share-gpus needs --backend cuda");
  if (on_cpu && identity && identity->launcher == launch::Launcher::kTorchrun) {
    return Invalid(
        "torchrun started this process, but CPU ranks talk through MPI; start them with mpiexec or "
        "srun, run them in one process without a launcher, or pass --backend cuda");
  }
  session.synchronous_sends = synchronous_sends_;
  return launch::Options{
      .timeout = session.timeout,
      .needs_mpi = on_cpu,
      .share_gpus = share_gpus_,
      .show_error = [&console](const absl::Status& error) { console.Error(error.message()); }};
}

absl::Status LaunchFlags::CheckCanStartRanks(int64_t count, const std::string& plan_path) const {
  ABSL_ASSIGN_OR_RETURN(const int gpus, cuda::CountDevices());
  if (count > (share_gpus_ ? gpus * kMaxRanksPerGpu : gpus)) {
    return Invalid(
        "the plan has ", Counted(count, "rank"), ", but this process sees ", Counted(gpus, "GPU"),
        "; compile for fewer ranks, or start it on several hosts with mpiexec, srun or torchrun. ",
        share_gpus_ ? absl::StrCat("At most ", kMaxRanksPerGpu, " ranks share a GPU")
                    : "With --share-gpus, it runs slowly on the GPUs that there are");
  }
  std::error_code ignored;
  if (std::filesystem::is_regular_file(plan_path, ignored)) return absl::OkStatus();
  return Invalid("every rank reads the plan, so ", plan_path, " must be a file, not a pipe");
}

}  // namespace apcc::cli
