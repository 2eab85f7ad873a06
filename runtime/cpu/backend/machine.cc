#include "runtime/cpu/backend/machine.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <latch>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "support/file.h"

namespace apcc::cpu {
namespace {

constexpr double kGiB = 1 << 30;
// Beyond this, even trying would use up the process ids that other programs need.
constexpr int64_t kMaxThreads = 8192;

// None if the file is absent, as the kernel's files often are.
std::vector<std::string> Words(const std::string& path) {
  return absl::StrSplit(ReadFile(path).value_or(""), absl::ByAsciiWhitespace(), absl::SkipEmpty());
}

std::optional<double> NumberAt(const std::vector<std::string>& words, size_t index) {
  double number = 0;
  if (index >= words.size() || !absl::SimpleAtod(words[index], &number)) return std::nullopt;
  return number;
}

std::optional<double> NumberAfter(const std::vector<std::string>& words, std::string_view key) {
  return NumberAt(words, std::ranges::find(words, key) - words.begin() + 1);
}

double AvailableMemoryBytes() {
  double bytes = NumberAfter(Words("/proc/meminfo"), "MemAvailable:").value_or(HUGE_VAL) * 1024;
  if (const std::optional<double> limit = NumberAt(Words("/sys/fs/cgroup/memory.max"), 0)) {
    // The group's cached files give way, so only its anonymous memory counts as taken.
    const double taken = NumberAfter(Words("/sys/fs/cgroup/memory.stat"), "anon").value_or(0);
    bytes = std::min(bytes, *limit - taken);
  }
  return bytes;
}

}  // namespace

int AvailableCores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());
  const std::vector<std::string> words = Words("/sys/fs/cgroup/cpu.max");
  const std::optional<double> quota = NumberAt(words, 0);
  const std::optional<double> period = NumberAt(words, 1);
  if (quota && period) cores = static_cast<int>(std::min<double>(cores, *quota / *period));
  return std::max(cores, 1);
}

int64_t TotalMemoryBytes() {
  const auto installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::llround(
      std::min(installed, NumberAt(Words("/sys/fs/cgroup/memory.max"), 0).value_or(installed)));
}

int64_t CoreCacheBytes() {
  constexpr int64_t kUsualBytes = 1 << 20;
  const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? bytes : kUsualBytes;
}

std::string ProcessorName() {
  const std::string info = ReadFile("/proc/cpuinfo").value_or("");
  for (const std::string_view line : absl::StrSplit(info, '\n')) {
    if (!line.starts_with("model name")) continue;
    return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "cpu";
}

absl::Status CheckMemoryIsAvailable(double bytes) {
  const double available = AvailableMemoryBytes();
  if (bytes <= available) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "it needs %.2f GiB of memory, and %.2f GiB is available", bytes / kGiB, available / kGiB));
}

absl::Status CheckThreadsCanStart(int64_t threads) {
  if (threads > kMaxThreads) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it needs ", threads, " threads, and one process runs at most ", kMaxThreads));
  }
  // Many limits apply to threads, so the one sure way to know is to start them.
  std::latch done(1);
  const auto idle = [](void* latch) -> void* {
    static_cast<std::latch*>(latch)->wait();
    return nullptr;
  };
  std::vector<pthread_t> started;
  int error = 0;
  while (error == 0 && std::ssize(started) < threads) {
    pthread_t thread{};
    error = pthread_create(&thread, nullptr, idle, &done);
    if (error == 0) started.push_back(thread);
  }
  done.count_down();
  for (pthread_t thread : started) pthread_join(thread, nullptr);
  if (error == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("it needs ", threads, " threads, and only ",
                                                   started.size(), " could start (",
                                                   std::generic_category().message(error), ")"));
}

}  // namespace apcc::cpu
