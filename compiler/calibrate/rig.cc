#include "compiler/calibrate/rig.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <variant>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "compiler/calibrate/fit.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/cuda/ranks.h"
#include "runtime/executor.h"
#include "runtime/job_rank.h"
#include "runtime/launch/job.h"
#include "runtime/local_ranks.h"
#include "support/errors.h"
#include "support/median.h"

namespace apcc::calibration {
namespace {

// Bounds the memory of a long calibration of quick rounds.
constexpr int kMostRounds = 1000;
constexpr int kFewRounds = 4;
// No clock here tells a shorter time from none.
constexpr double kShortestSeconds = 1e-8;

// Read as f32, bf16 or f16, each value is between 0.5 and 2. A GPU draws less power on equal
// values, and then runs faster.
std::string OrdinaryFloats() {
  std::vector<uint16_t> words(1 << 19);
  std::minstd_rand random;  // NOLINT(cert-msc51-cpp,cert-msc32-c): every run takes the same.
  for (uint16_t& word : words) word = 0x3f00 | (random() >> 8 & 0x7f);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint16_t)};
}

absl::Status Fill(runtime::Backend& backend, int64_t bytes) {
  const std::string floats = OrdinaryFloats();
  for (int64_t done = 0; done < bytes; done += std::ssize(floats)) {
    ABSL_RETURN_IF_ERROR(backend.Write(backend.arena() + done,
                                       std::string_view(floats).substr(0, bytes - done), nullptr));
  }
  return absl::OkStatus();
}

// `programs` are those of this process.
absl::StatusOr<std::vector<runtime::Rank>> CreateRanks(std::vector<plan::RankProgram> programs,
                                                       const runtime::SessionOptions& options) {
  const bool on_cpu = options.backend == runtime::BackendKind::kCpu;
  const int64_t bytes = programs.front().arena_bytes;
  const auto bytes_of = [&](int64_t /*rank*/) { return bytes; };
  const auto own = [&](int64_t /*rank*/) { return std::move(programs.front()); };
  const cuda::Options cuda{.graphs = options.cuda.graphs, .timeout = options.timeout};
  if (const launch::Job* job = options.job) {
    return on_cpu ? runtime::CreateMpiRank(*job, bytes_of, own, {options.threads}, {})
                  : runtime::CreateGpuRank(*job, bytes_of, own, cuda);
  }
  if (!on_cpu) {
    static absl::NoDestructor<runtime::NoPeers> no_peers;
    return cuda::CreateRanks({{own(0), 0}}, 1, *no_peers, cuda);
  }
  const int64_t ranks = std::ssize(programs);
  absl::Status status = cpu::CheckMemoryIsAvailable(static_cast<double>(ranks * bytes));
  if (status.ok()) status = cpu::CheckThreadsCanStart(ranks * options.threads);
  if (status.ok()) return runtime::CreateLocalRanks(std::move(programs), {options.threads});
  return Appended(Within(status, "this machine cannot be measured so"),
                  "; lower --ranks or --threads");
}

std::string_view BytesOf(const std::vector<double>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)};
}

absl::StatusOr<std::vector<double>> NumbersIn(std::string_view bytes, size_t count) {
  if (bytes.size() != count * sizeof(double)) {
    return absl::InternalError("the ranks did not all time the same probes");
  }
  std::vector<double> numbers(count);
  std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

std::vector<double> Column(const std::vector<std::vector<double>>& rows, size_t index) {
  std::vector<double> column;
  column.reserve(rows.size());
  for (const std::vector<double>& row : rows) column.push_back(row[index]);
  return column;
}

class Rig {
 public:
  // The seconds of each probe, and then of the whole round.
  using Round = std::vector<double>;

  // Runs one round, to warm up.
  static absl::StatusOr<Rig> Start(const Site& site, ProbesOfRank probes_of) {
    const launch::Job* job = site.options.job;
    std::vector<plan::RankProgram> programs;
    int64_t filled_bytes = 0;
    for (int64_t i = 0; i < (job == nullptr ? site.ranks() : 1); ++i) {
      Probes probes = probes_of(job == nullptr ? i : job->rank());
      filled_bytes = probes.filled_bytes;
      programs.push_back(std::move(probes.program));
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<runtime::Rank> ranks,
                          CreateRanks(std::move(programs), site.options));
    const auto no_loads = [](const runtime::Rank&, const plan::Load&) {
      return absl::StatusOr<std::unique_ptr<runtime::Task>>(absl::InternalError("no probe loads"));
    };
    ABSL_ASSIGN_OR_RETURN(
        auto executor, runtime::Executor::Create(std::move(ranks), no_loads, site.options.timeout,
                                                 job == nullptr ? nullptr : &job->peers));
    Rig rig(std::move(executor), job);
    for (const runtime::Rank& rank : rig.executor_->ranks()) {
      ABSL_RETURN_IF_ERROR(rig.Reported(Fill(*rank.backend, filled_bytes)));
    }
    ABSL_RETURN_IF_ERROR(rig.RunRound().status());
    return rig;
  }

  absl::StatusOr<Round> RunRound() {
    executor_->TimeNextStep();
    ABSL_RETURN_IF_ERROR(executor_->Step());
    const absl::StatusOr<runtime::StepTimes> times = executor_->ReadStepTimes();
    ABSL_RETURN_IF_ERROR(Reported(times.status()));
    std::vector<Round> of_ranks;
    for (const std::vector<runtime::TaskTime>& tasks : *times) {
      Round& round = of_ranks.emplace_back();
      for (const runtime::TaskTime& task : tasks) round.push_back(task.finish - task.start);
      round.push_back(tasks.back().finish);
    }
    if (job_ == nullptr) return Combine(of_ranks);
    // This also makes the processes start the next round together.
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> gathered,
                          job_->peers.Gather(BytesOf(of_ranks.front())));
    for (size_t rank = 1; rank < gathered.size(); ++rank) {
      ABSL_ASSIGN_OR_RETURN(of_ranks.emplace_back(),
                            NumbersIn(gathered[rank], probes().size() + 1));
    }
    return OfFirstRank(Combine(of_ranks));
  }

  // It counts the rounds' own times, which are the same in every process.
  absl::StatusOr<Measured> Run(double seconds) {
    std::vector<Round> rounds;
    do {
      ABSL_ASSIGN_OR_RETURN(rounds.emplace_back(), RunRound());
      seconds -= rounds.back().back();
    } while (seconds > rounds.back().back() / 2 && rounds.size() < kMostRounds);
    Measured measured{.probes = probes(), .round_seconds = Median(Column(rounds, probes().size()))};
    for (size_t i = 0; i < probes().size(); ++i) {
      measured.seconds.push_back(std::max(Median(Column(rounds, i)), kShortestSeconds));
    }
    return measured;
  }

  absl::StatusOr<double> RunUntraced() {
    double fastest = HUGE_VAL;
    for (int round = 0; round < kFewRounds; ++round) {
      const auto start = std::chrono::steady_clock::now();
      ABSL_RETURN_IF_ERROR(executor_->Step());
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      fastest = std::min(fastest, taken.count());
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> agreed, OfFirstRank({fastest}));
    return agreed.front();
  }

 private:
  Rig(std::unique_ptr<runtime::Executor> executor, const launch::Job* job)
      : executor_(std::move(executor)), job_(job) {}

  const std::vector<plan::Instruction>& probes() const {
    return executor_->ranks().front().program.sections.front().instructions;
  }

  // While the executor lasts, which would else close its transport as if all were well.
  absl::Status Reported(absl::Status status) const {
    if (!status.ok() && job_ != nullptr) job_->peers.FailHere(status);
    return status;
  }

  absl::StatusOr<std::vector<double>> OfFirstRank(std::vector<double> numbers) const {
    if (job_ == nullptr) return numbers;
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, job_->peers.Broadcast(BytesOf(numbers)));
    return NumbersIn(bytes, numbers.size());
  }

  Round Combine(const std::vector<Round>& of_ranks) const {
    Round round;
    for (size_t i = 0; i < probes().size(); ++i) {
      const std::vector<double> seconds = Column(of_ranks, i);
      round.push_back(std::holds_alternative<plan::Collective>(probes()[i].operation)
                          ? std::ranges::min(seconds)
                          : std::reduce(seconds.begin(), seconds.end()) /
                                static_cast<double>(seconds.size()));
    }
    round.push_back(std::ranges::max(Column(of_ranks, probes().size())));
    return round;
  }

  std::unique_ptr<runtime::Executor> executor_;
  const launch::Job* job_;
};

}  // namespace

absl::StatusOr<Measured> Measure(const Site& site, ProbesOfRank probes_of) {
  ABSL_ASSIGN_OR_RETURN(Rig rig, Rig::Start(site, probes_of));
  return rig.Run(site.seconds);
}

absl::StatusOr<Measured> MeasureLargest(
    const Site& site, const Growth& growth,
    absl::FunctionRef<Probes(int64_t rank, int64_t size)> probes_of) {
  for (const int64_t size : growth.sizes) {
    ABSL_ASSIGN_OR_RETURN(Rig rig,
                          Rig::Start(site, [&](int64_t rank) { return probes_of(rank, size); }));
    ABSL_ASSIGN_OR_RETURN(const Rig::Round round, rig.RunRound());
    if (size < std::ranges::max(growth.sizes) &&
        kFewRounds * growth.slowdown * round.back() < site.seconds) {
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(Measured measured, rig.Run(site.seconds));
    measured.size = size;
    return measured;
  }
  return absl::InternalError("there is no size to measure at");
}

absl::StatusOr<double> MeasureWholeRound(const Site& site, ProbesOfRank probes_of) {
  ABSL_ASSIGN_OR_RETURN(Rig rig, Rig::Start(site, probes_of));
  return rig.RunUntraced();
}

}  // namespace apcc::calibration
