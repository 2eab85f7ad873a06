// Times the kernels of kernel_cases.h on the back end that it is linked with, and prints a line for
// each: name, type, sizes, microseconds and rate.
//
//   kernel_benchmark [--quick] [--list]
//
// --list prints only the first three, and needs no device.
#include <algorithm>
#include <iostream>
#include <random>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "benchmarks/gpu/kernel_cases.h"
#include "runtime/conformance/backend_under_test.h"
#include "support/median.h"

namespace apcc::benchmarks {
namespace {

// Random floats repeat after this many, a prime.
constexpr int64_t kRandomElements = 1000003;
// A timed launch repeats its kernel for about this long, which hides the launch's own cost.
constexpr double kLaunchSeconds = 0.02;
constexpr int kMostRepeats = 200;
constexpr int kTimedLaunches = 5;

std::string Label(const KernelCase& c) {
  return absl::StrFormat("%-18s  %-4s  %-20s", c.name, TypeName(c.type),
                         absl::StrJoin(c.sizes, "x"));
}

class Timer {
 public:
  Timer(runtime::Backend& backend, const plan::RankProgram& program, const KernelCase& timed)
      : backend_(backend), program_(program), case_(timed) {
    for (const plan::View& view : timed.instruction.inputs) operands_.inputs.push_back(At(view));
    for (const plan::View& view : timed.instruction.outputs) operands_.outputs.push_back(At(view));
  }

  // The median, for one kernel.
  absl::StatusOr<double> Seconds(runtime::Task& task, bool quick) {
    for (const plan::View& view : case_.instruction.inputs) ABSL_RETURN_IF_ERROR(Fill(view));
    // The first launch loads the libraries' kernels.
    ABSL_RETURN_IF_ERROR(Launch(task, 1).status());
    ABSL_ASSIGN_OR_RETURN(const double once, Launch(task, 1));
    if (quick) return once;
    const int repeats = std::clamp<double>(kLaunchSeconds / once, 1, kMostRepeats);
    std::vector<double> seconds(kTimedLaunches);
    for (double& each : seconds) {
      ABSL_ASSIGN_OR_RETURN(each, Launch(task, repeats));
    }
    return Median(std::move(seconds));
  }

 private:
  std::byte* At(const plan::View& view) const {
    return backend_.arena() + program_.buffers[view.buffer].offset;
  }

  absl::Status Fill(const plan::View& view) {
    const int64_t width = ByteWidth(view.type);
    const int64_t bytes = program_.buffers[view.buffer].bytes;
    const auto integers = case_.integers.find(view.buffer);
    const bool is_random = integers == case_.integers.end();
    std::string values(is_random ? std::min(bytes, kRandomElements * width) : bytes, '\0');
    std::normal_distribution<double> normal;
    for (int64_t i = 0; i * width < std::ssize(values); ++i) {
      StoreDouble(view.type, is_random ? normal(random_) : integers->second(i), &values[i * width]);
    }
    for (int64_t at = 0; at < bytes; at += std::ssize(values)) {
      ABSL_RETURN_IF_ERROR(
          backend_.Write(At(view) + at, std::string_view(values).substr(0, bytes - at), nullptr));
    }
    return absl::OkStatus();
  }

  // The seconds of each repeat.
  absl::StatusOr<double> Launch(runtime::Task& task, int repeats) {
    const std::vector<runtime::Command> commands(
        repeats, {.task = &task, .operands = &operands_, .instruction = &case_.instruction});
    const absl::Time start = absl::Now();
    backend_.Launch(commands, /*repeat=*/false);
    while (!backend_.Join(absl::Seconds(1))) {
    }
    const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
    ABSL_RETURN_IF_ERROR(backend_.Poll(0).status);
    return seconds / repeats;
  }

  runtime::Backend& backend_;
  const plan::RankProgram& program_;
  const KernelCase& case_;
  runtime::Operands operands_;
  std::mt19937 random_;
};

absl::Status Run(bool quick, bool list) {
  plan::RankProgram program;
  const std::vector<KernelCase> cases = AddKernelCases(quick, program);
  if (list) {
    for (const KernelCase& c : cases) std::cout << Label(c) << '\n';
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const auto backend, runtime::CreateBackendUnderTest(program, 1));
  // All are prepared first, so that they compile together.
  std::vector<absl::StatusOr<std::unique_ptr<runtime::Task>>> tasks;
  tasks.reserve(cases.size());
  for (const KernelCase& c : cases) tasks.push_back(backend->PrepareKernel(c.instruction));
  const absl::Cleanup abort = [&] { backend->Abort(); };
  ABSL_RETURN_IF_ERROR(backend->FinishPreparing());

  absl::Status unprepared;
  for (size_t i = 0; i < cases.size(); ++i) {
    const KernelCase& c = cases[i];
    if (!tasks[i].ok()) {
      std::cerr << Label(c) << "  " << tasks[i].status().message() << '\n';
      unprepared = absl::InternalError("some kernels could not be prepared");
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const double seconds,
                          Timer(*backend, program, c).Seconds(**tasks[i], quick),
                          _ << ", in " << Label(c));
    std::cout << absl::StrFormat("%s  %10.1f us  %8.1f %s\n", Label(c), seconds * 1e6,
                                 c.flops > 0 ? c.flops / seconds / 1e12 : c.bytes / seconds / 1e9,
                                 c.flops > 0 ? "TFLOP/s" : "GB/s")
              << std::flush;
  }
  return unprepared;
}

}  // namespace
}  // namespace apcc::benchmarks

int main(int argc, char** argv) {
  const std::vector<std::string_view> flags(argv + 1, argv + argc);
  const auto quick = std::ranges::count(flags, "--quick");
  const auto list = std::ranges::count(flags, "--list");
  if (quick + list != std::ssize(flags)) {
    std::cerr << "usage: kernel_benchmark [--quick] [--list]\n";
    return 2;
  }
  const absl::Status status = apcc::benchmarks::Run(quick > 0, list > 0);
  if (!status.ok()) std::cerr << "kernel_benchmark: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
