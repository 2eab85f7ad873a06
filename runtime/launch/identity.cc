#include "runtime/launch/identity.h"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/layout/mesh.h"
#include "runtime/launch/socket.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::launch {
namespace {

constexpr int64_t kMaxPort = 65535;
constexpr int64_t kMaxInt = std::numeric_limits<int>::max();
// Slurm numbers its batch, extern and interactive steps from here up.
constexpr int64_t kFirstSpecialStep = 0xfffffff0;

// A variable that is empty counts as unset. The first that makes no sense is kept as `status`.
class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  const absl::Status& status() const { return status_; }

  std::string Text(std::string_view name) const {
    const auto found = environment_.find(name);
    return found == environment_.end() ? "" : found->second;
  }
  bool Has(std::string_view name) const { return !Text(name).empty(); }
  bool HasAll(std::initializer_list<std::string_view> names) const {
    return std::ranges::all_of(names, [&](std::string_view name) { return Has(name); });
  }
  std::string_view Either(std::string_view first, std::string_view second) const {
    return Has(first) ? first : second;
  }

  int64_t Number(std::string_view name, int64_t least, int64_t most) {
    int64_t number = 0;
    if (absl::SimpleAtoi(Text(name), &number) && number >= least && number <= most) return number;
    status_.Update(Invalid("the environment variable ", name, " is ", Quoted(Text(name)),
                           ", but must be a number from ", least, " to ", most));
    return least;
  }

 private:
  const Environment& environment_;
  absl::Status status_;
};

// Below the ports that Linux gives to outgoing connections, and never `seed` itself.
int DerivedPort(int64_t seed) { return static_cast<int>(20000 + seed % 9000); }

// "gpu07" for "gpu[07-09,12],big1".
std::string FirstHost(std::string_view list) {
  std::string host;
  while (true) {
    const size_t stop = list.find_first_of("[,");
    host += list.substr(0, stop);
    const size_t close = list.find(']', stop);
    if (close == std::string_view::npos || list[stop] == ',') return host;
    host += list.substr(stop + 1, list.find_first_of("-,]", stop) - stop - 1);
    list.remove_prefix(close + 1);
  }
}

Identity Numbered(Launcher launcher, Variables& variables, std::string_view rank,
                  std::string_view size, std::string_view local_rank) {
  Identity identity{launcher};
  identity.size = variables.Number(size, 1, Mesh::kMaxRanks);
  identity.rank = variables.Number(rank, 0, identity.size - 1);
  identity.local_rank = variables.Number(variables.Either(local_rank, rank), 0, identity.size - 1);
  return identity;
}

Identity FromApcc(Variables& variables) {
  Identity identity = Numbered(Launcher::kApcc, variables, "APCC_RANK", "APCC_RANKS", "APCC_RANK");
  identity.is_on_one_host = true;
  identity.ends_with_parent = true;
  identity.parent = variables.Number("APCC_PARENT", 1, kMaxInt);
  if (identity.rank == 0) identity.listener = variables.Number("APCC_LISTENER", 0, kMaxInt);
  return identity;
}

Identity FromTorchrun(Variables& variables) {
  Identity identity = Numbered(Launcher::kTorchrun, variables, "RANK", "WORLD_SIZE", "LOCAL_RANK");
  identity.is_on_one_host = variables.Text("LOCAL_WORLD_SIZE") == variables.Text("WORLD_SIZE");
  identity.hub_host = variables.Text("MASTER_ADDR");
  // torchrun's store has MASTER_PORT, and a second job's often has the next one.
  identity.hub_port = DerivedPort(variables.Number("MASTER_PORT", 1, kMaxPort));
  identity.token =
      absl::StrCat(variables.Text("TORCHELASTIC_RUN_ID"), ":", variables.Text("MASTER_PORT"));
  // Scripts set the other variables too, and may end before their ranks do.
  identity.ends_with_parent = variables.Has("TORCHELASTIC_RUN_ID");
  return identity;
}

Identity FromMpiexec(Variables& variables) {
  const std::string_view local_rank = variables.Either("MPI_LOCALRANKID", "PMI_LOCAL_RANK");
  Identity identity{.launcher = Launcher::kMpiexec, .size = 0};
  if (variables.Has("PMI_SIZE")) {
    identity = Numbered(Launcher::kMpiexec, variables, "PMI_RANK", "PMI_SIZE", local_rank);
  } else {
    identity.rank = variables.Number("PMI_ID", 0, Mesh::kMaxRanks);
    identity.local_rank =
        variables.Number(variables.Either(local_rank, "PMI_ID"), 0, Mesh::kMaxRanks);
  }
  identity.ends_with_parent = true;
  return identity;
}

// A batch script has SLURM_PROCID too, but no step. In `srun --pty bash`, only one task runs.
bool IsSrunTask(const Variables& variables) {
  int64_t step = 0;
  return variables.Has("SLURM_PROCID") && !variables.Has("SLURM_PTY_PORT") &&
         absl::SimpleAtoi(variables.Text("SLURM_STEP_ID"), &step) && step >= 0 &&
         step < kFirstSpecialStep;
}

Identity FromSrun(Variables& variables) {
  Identity identity =
      Numbered(Launcher::kSrun, variables, "SLURM_PROCID",
               variables.Either("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"), "SLURM_LOCALID");
  identity.is_on_one_host =
      variables.Text(variables.Either("SLURM_STEP_NUM_NODES", "SLURM_NNODES")) == "1";
  identity.hub_host =
      variables.Has("MASTER_ADDR")
          ? variables.Text("MASTER_ADDR")
          : FirstHost(variables.Text(variables.Either("SLURM_STEP_NODELIST", "SLURM_NODELIST")));
  const int64_t job = variables.Number("SLURM_JOB_ID", 0, kFirstSpecialStep);
  const int64_t step = variables.Number("SLURM_STEP_ID", 0, kFirstSpecialStep);
  identity.hub_port = variables.Has("MASTER_PORT") ? variables.Number("MASTER_PORT", 1, kMaxPort)
                                                   : DerivedPort(job * 101 + step);
  identity.token = absl::StrCat(job, ".", step);
  return identity;
}

// In the order in which they nest: srun may start torchrun, and mpiexec may use srun.
absl::StatusOr<std::optional<Identity>> FromInnermostLauncher(Variables& variables) {
  if (variables.HasAll({"APCC_RANK", "APCC_RANKS", "APCC_PARENT"})) return FromApcc(variables);
  if (variables.HasAll({"RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT"})) {
    return FromTorchrun(variables);
  }
  if (variables.Has("OMPI_COMM_WORLD_SIZE")) {
    if (variables.Text("OMPI_COMM_WORLD_SIZE") == "1") return std::nullopt;
    return absl::UnimplementedError(
        "Open MPI's mpiexec started this process, but apcc uses MPICH's binary interface; start it "
        "with the mpiexec of MPICH, Intel MPI or MVAPICH, or with srun");
  }
  const bool has_pmi =
      variables.HasAll({"PMI_RANK", "PMI_SIZE"}) || variables.HasAll({"PMI_ID", "PMI_PORT"});
  // srun speaks PMI too, but sets no MPI_LOCALRANKID.
  if (IsSrunTask(variables) && !(has_pmi && variables.Has("MPI_LOCALRANKID"))) {
    return FromSrun(variables);
  }
  if (has_pmi) return FromMpiexec(variables);
  return std::nullopt;
}

}  // namespace

Environment CurrentEnvironment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    environment.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  return environment;
}

std::string_view NameOf(Launcher launcher) {
  switch (launcher) {
    case Launcher::kApcc:
      return "apcc";
    case Launcher::kTorchrun:
      return "torchrun";
    case Launcher::kMpiexec:
      return "mpiexec";
    case Launcher::kSrun:
      return "srun";
  }
  return "";
}

absl::StatusOr<std::optional<Identity>> FindIdentity(const Environment& environment) {
  Variables variables(environment);
  ABSL_ASSIGN_OR_RETURN(std::optional<Identity> identity, FromInnermostLauncher(variables));
  if (!identity) return std::nullopt;
  if (identity->is_on_one_host) identity->hub_host = kLoopback;
  if (variables.Has("APCC_PORT")) identity->hub_port = variables.Number("APCC_PORT", 1, kMaxPort);
  absl::StrAppend(&identity->token, variables.Text("APCC_JOB_TOKEN"));
  ABSL_RETURN_IF_ERROR(variables.status());
  if (identity->size == 1 && identity->launcher != Launcher::kApcc) return std::nullopt;
  return identity;
}

Environment VariablesFor(const Identity& identity) {
  return {{"APCC_RANK", absl::StrCat(identity.rank)},
          {"APCC_RANKS", absl::StrCat(identity.size)},
          {"APCC_PARENT", absl::StrCat(identity.parent)},
          {"APCC_PORT", absl::StrCat(identity.hub_port)},
          {"APCC_JOB_TOKEN", identity.token},
          {"APCC_LISTENER", identity.listener ? absl::StrCat(*identity.listener) : ""}};
}

}  // namespace apcc::launch
