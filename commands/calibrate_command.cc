// apcc calibrate: measures this machine or launch, and writes a Cluster file.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "commands/command.h"
#include "commands/files.h"
#include "commands/launch_flags.h"
#include "commands/session_flags.h"
#include "compiler/calibrate/calibrate.h"
#include "google/protobuf/text_format.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/cuda/ranks.h"
#include "runtime/launch/launch.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/proto_file/proto_file.h"
#include "support/quantity_text.h"
#include "support/table.h"

namespace apcc::cli {
namespace {

constexpr double kDefaultSeconds = 20;
constexpr int64_t kMostRanks = 1024;

// For which runs the figures hold.
std::string Scope(const proto::Cluster& cluster) {
  const std::string ranks = absl::StrCat(Counted(cluster.nodes(), "host"), " with ",
                                         Counted(cluster.devices_per_node(), "rank"));
  if (!cluster.device().has_cpu()) return absl::StrCat(ranks, ", one on each GPU");
  const proto::Cpu& cpu = cluster.device().cpu();
  return absl::StrCat(
      ranks, " on ", Counted(cpu.cores(), "core"), ", for `apcc run` ",
      cpu.threads() > 0 ? absl::StrCat("with --threads ", cpu.threads()) : "without --threads");
}

absl::Status Write(const std::string& path, const proto::Cluster& cluster) {
  if (path.ends_with(".json")) return WriteProtoFile(path, cluster);
  std::string text;
  if (!google::protobuf::TextFormat::PrintToString(cluster, &text)) {
    return absl::InternalError("the cluster cannot be written as text");
  }
  return WriteFileAtomically(
      path, absl::StrCat("# Measured by `apcc calibrate`: ", Scope(cluster), ".\n", text));
}

std::string Summary(const proto::Cluster& cluster) {
  const proto::Device& device = cluster.device();
  const auto giga = [](double rate, double efficiency, std::string_view unit) {
    return absl::StrFormat("%.1f G%s/s", rate * (efficiency > 0 ? efficiency : 1) / 1e9, unit);
  };
  TableRows rows = {
      {"device", std::string(device.name())},
      {"memory of a rank", FormatBytes(device.memory_bytes())},
      {"its bandwidth", giga(device.memory_bytes_per_second(), device.memory_efficiency(), "B")},
      {"f32 matmul", giga(device.f32_flops_per_second(), device.matmul_efficiency(), "FLOP")},
      {"bf16 matmul", giga(device.f16_flops_per_second(), device.matmul_efficiency(), "FLOP")}};
  const auto add_link = [&](std::string name, const proto::Link& link) {
    rows.push_back({std::move(name),
                    absl::StrCat(giga(link.bytes_per_second(), link.efficiency(), "B"), ", ",
                                 FormatSeconds(link.start_seconds() + link.latency_seconds()))});
  };
  if (cluster.has_local_link()) add_link("link within a host", cluster.local_link());
  if (cluster.has_network()) add_link("network of a host", cluster.network());
  return absl::StrCat("Measured ", Scope(cluster), ":\n", FormatTable(rows));
}

class CalibrateCommand : public Command {
 public:
  Usage Declare() override {
    return {"calibrate",
            "Measure this machine or launch, and write a cluster file for estimates",
            {{"OPTIONS",
              {RequiredFlag({"-o,--output", "CLUSTER", "A text proto, or JSON if it ends in .json"},
                            path_),
               IntegerFlag({"--ranks", "N",
                            "Without a launcher: the most ranks to measure with. Default: one for "
                            "each core or GPU"},
                           ranks_, 1, kMostRanks),
               NumberFlag({"--seconds", "X", "For how long to time kernels and links. Default: 20"},
                          seconds_)}},
             session_.DeclareMachine()},
            R"(
  # Measure this machine, and price a plan for it.
  apcc calibrate -o here.cluster
  apcc estimate gpt2.plan --cluster here.cluster

  # For runs with one thread per rank.
  apcc calibrate -o single.cluster --threads 1

  # The GPUs and the network of two hosts.
  srun -N 2 --ntasks-per-node 8 apcc calibrate -o site.cluster --backend cuda)"};
  }

  absl::Status Run(Console& console) override {
    if (seconds_ && (*seconds_ <= 0 || *seconds_ > 3600)) {
      return Invalid("--seconds must be above 0 and at most 3600");
    }
    ABSL_RETURN_IF_ERROR(session_.Apply(options_));
    ABSL_ASSIGN_OR_RETURN(std::optional<launch::Identity> identity,
                          launch::FindIdentity(launch::CurrentEnvironment()));
    ABSL_ASSIGN_OR_RETURN(const launch::Options launching,
                          LaunchFlags().Apply(identity, options_, console));
    if (identity) {
      launch::RunAsRank(*std::move(identity), launching,
                        [&](launch::Job& job) { return RunRank(job, console); });
    }
    ABSL_RETURN_IF_ERROR(CheckOutputPath(path_, {}));
    if (options_.backend == runtime::BackendKind::kCpu) {
      // Even one core needs a link, for plans of several ranks.
      return Measure(ranks_.value_or(std::max(cpu::AvailableCores(), 2)), console);
    }
    ABSL_ASSIGN_OR_RETURN(const int gpus, cuda::CountDevices());
    if (ranks_ > gpus) {
      return Invalid("--ranks is ", *ranks_, ", but this process sees ", Counted(gpus, "GPU"),
                     "; to measure several hosts, start it with mpiexec, srun or torchrun");
    }
    if (ranks_.value_or(gpus) > 1) launch::StartRanks(ranks_.value_or(gpus), launching);
    return Measure(1, console);
  }

 private:
  absl::Status RunRank(const launch::Job& job, Console& console) {
    options_.job = &job;
    if (ranks_ && *ranks_ != job.size()) {
      return job.FailAll(Invalid("--ranks is ", *ranks_, ", but ", NameOf(job.identity.launcher),
                                 " started ", job.size(), " processes; leave the flag out"));
    }
    if (job.rank() == 0) ABSL_RETURN_IF_ERROR(CheckOutputPath(path_, {}));
    return Measure(job.size(), console);
  }

  absl::Status Measure(int64_t ranks, Console& console) const {
    const bool leads = options_.job == nullptr || options_.job->rank() == 0;
    const double seconds = seconds_.value_or(kDefaultSeconds);
    if (leads) {
      ABSL_RETURN_IF_ERROR(console.Print(absl::StrCat(
          "Timing kernels and links for about ", seconds, " s. Other programs should be idle.\n")));
    }
    ABSL_ASSIGN_OR_RETURN(calibration::Calibration result,
                          calibration::Calibrate(options_, ranks, seconds));
    if (!leads) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(Write(path_, result.cluster));
    console.Warnings(result.warnings);
    return console.Print(absl::StrCat(Summary(result.cluster), "Wrote ", path_, ".\n"));
  }

  std::string path_;
  std::optional<int64_t> ranks_;
  std::optional<double> seconds_;
  SessionFlags session_;
  runtime::SessionOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeCalibrateCommand() { return std::make_unique<CalibrateCommand>(); }

}  // namespace apcc::cli
