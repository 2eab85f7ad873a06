#include "compiler/profile/measure.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/check/batches.h"
#include "runtime/session.h"
#include "support/median.h"

namespace apcc::profile {
namespace {

absl::Status Step(runtime::Session& session, const NamedTensors& inputs) {
  std::map<std::string, std::string> bytes;
  runtime::TensorViews views;
  for (const auto& [name, tensor] : inputs) {
    views[name] = {tensor.type, tensor.shape, bytes[name] = tensor.ToBytes()};
  }
  return session.Step(views);
}

// Each step's seconds, for each instruction of each rank.
class Samples {
 public:
  void Add(const std::vector<plan::RankTrace>& traces) {
    std::vector<RankSeconds>& ranks = steps_.emplace_back();
    double& step_seconds = step_seconds_.emplace_back();
    for (const plan::RankTrace& trace : traces) {
      RankSeconds& seconds = ranks.emplace_back(trace.program->rank);
      for (const plan::Section& section : trace.program->sections) {
        seconds.sections.emplace_back(section.instructions.size());
      }
      for (const plan::TraceEvent& event : trace.events) {
        const int section = trace.program->schedule[event.call].section;
        seconds.sections[section][event.instruction] += event.finish - event.start;
        step_seconds = std::max(step_seconds, event.finish);
      }
    }
  }

  Measurement Medians() const {
    Measurement medians{std::ssize(steps_), Median(step_seconds_), steps_.front()};
    for (size_t r = 0; r < medians.ranks.size(); ++r) {
      std::vector<std::vector<double>>& sections = medians.ranks[r].sections;
      for (size_t s = 0; s < sections.size(); ++s) {
        for (size_t i = 0; i < sections[s].size(); ++i) sections[s][i] = MedianAt(r, s, i);
      }
    }
    return medians;
  }

 private:
  double MedianAt(size_t rank, size_t section, size_t instruction) const {
    std::vector<double> seconds;
    seconds.reserve(steps_.size());
    for (const auto& ranks : steps_) seconds.push_back(ranks[rank].sections[section][instruction]);
    return Median(std::move(seconds));
  }

  std::vector<std::vector<RankSeconds>> steps_;
  std::vector<double> step_seconds_;
};

// A session traces only some ranks of a large stage.
void StandInForOthers(const plan::Plan& plan, std::vector<RankSeconds>& traced) {
  std::vector<double> all(plan.message().stages_size());
  std::vector<double> some(all.size());
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) ++all[plan.StageOf(rank)];
  for (const RankSeconds& seconds : traced) ++some[plan.StageOf(seconds.rank)];
  for (RankSeconds& seconds : traced) {
    seconds.ranks = all[plan.StageOf(seconds.rank)] / some[plan.StageOf(seconds.rank)];
  }
}

absl::StatusOr<Measurement> MeasureOn(Batches& batches, const plan::Plan& plan,
                                      const MeasureOptions& options,
                                      std::vector<std::string>& warnings) {
  ABSL_ASSIGN_OR_RETURN(runtime::Session session, runtime::Session::Create(plan, options.session));
  ABSL_RETURN_IF_ERROR(Step(session, batches.At(0)));
  Samples samples;
  for (int64_t step = 1; step <= options.steps; ++step) {
    const NamedTensors inputs = batches.At(step);
    session.TraceNextStep();
    ABSL_RETURN_IF_ERROR(Step(session, inputs));
    ABSL_ASSIGN_OR_RETURN(const std::vector<plan::RankTrace> traces, session.ReadTraces());
    samples.Add(traces);
  }
  warnings.insert(warnings.end(), session.warnings().begin(), session.warnings().end());
  Measurement measurement = samples.Medians();
  StandInForOthers(plan, measurement.ranks);
  return measurement;
}

}  // namespace

absl::StatusOr<Measurement> Measure(const proto::Program& program, const proto::Job& job,
                                    const plan::Plan& plan, const MeasureOptions& options,
                                    std::vector<std::string>& warnings) {
  const CheckOptions sources{.more_data_paths = options.data_paths, .session = options.session};
  ABSL_ASSIGN_OR_RETURN(Batches batches, Batches::Open(program, job, plan, sources));
  for (std::string& warning : batches.warnings()) warnings.push_back(std::move(warning));
  absl::StatusOr<Measurement> measurement = MeasureOn(batches, plan, options, warnings);
  // The model may compute its indices, so that made-up ones overshoot.
  SyntheticInputs* synthetic = batches.synthetic();
  if (synthetic == nullptr) return measurement;
  while (absl::IsOutOfRange(measurement.status()) && synthetic->Narrow()) {
    measurement = MeasureOn(batches, plan, options, warnings);
  }
  if (!absl::IsOutOfRange(measurement.status())) return measurement;
  return absl::OutOfRangeError(absl::StrCat(
      measurement.status().message(), "; the inputs were random, so give real ones with --data"));
}

}  // namespace apcc::profile
