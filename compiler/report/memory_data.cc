// The bytes of the rank that is nearest to its device's limit, and the peak of each stage.
#include <algorithm>
#include <vector>

#include "compiler/report/sections.h"

namespace apcc::report {
namespace {

// The step is cut into this many equal parts, and each shows its fullest moment.
constexpr int kColumns = 600;
constexpr size_t kMostLiveValues = 60;

class Curve {
 public:
  explicit Curve(double step_seconds) : step_seconds_(step_seconds), columns_(kColumns) {}

  // The bytes are live from `time` until the next are. Times ascend.
  void Add(double time, const MemoryBytes& bytes) {
    const double place = step_seconds_ > 0 ? time / step_seconds_ * kColumns : 0;
    HoldUntil(std::clamp(static_cast<int>(place), column_, kColumns - 1));
    bytes_ = bytes;
  }
  const std::vector<MemoryBytes>& Finish() {
    HoldUntil(kColumns - 1);
    return columns_;
  }

 private:
  void HoldUntil(int last) {
    for (int column = column_; column <= last; ++column) {
      if (bytes_.Total() > columns_[column].Total()) columns_[column] = bytes_;
    }
    column_ = last;
  }

  double step_seconds_;
  std::vector<MemoryBytes> columns_;
  int column_ = 0;
  MemoryBytes bytes_;
};

// Lifetimes are counted in the order of the schedule, so all moments take the time of stream 0.
std::vector<MemoryBytes> BytesOverStep(const plan::Plan& plan, const plan::RankTrace& trace,
                                       double step_seconds) {
  const plan::RankProgram& program = *trace.program;
  const LiveBytes live(program, HeldValues::Of(plan, program).values);
  Curve curve(step_seconds);
  auto event = trace.events.begin();
  double now = 0;
  for (int call = 0; call < std::ssize(program.schedule); ++call) {
    const auto& instructions = program.sections[program.schedule[call].section].instructions;
    for (int i = 0; i < std::ssize(instructions); ++i) {
      const bool runs =
          event != trace.events.end() && event->call == call && event->instruction == i;
      const bool computes = runs && instructions[i].stream == 0;
      curve.Add(computes ? event->start : now, live.At({call, i}));
      if (computes) now = event->finish;
      if (runs) ++event;
    }
  }
  return curve.Finish();
}

Json BytesData(const MemoryBytes& bytes) {
  Json by_kind = Json::array();
  for (const MemoryKind kind : kMemoryKinds) by_kind.push_back(bytes[kind]);
  return by_kind;
}

Json StageData(const StageMemory& stage) {
  return {{"rank", stage.rank},
          {"peak_bytes", stage.arena_bytes},
          {"device_bytes", stage.device_bytes},
          {"at_peak", BytesData(stage.at_peak)}};
}

}  // namespace

Json MemoryData(const plan::Plan& plan, const MemoryEstimate& memory,
                const plan::RankTrace& tightest, double step_seconds) {
  const StageMemory& stage = memory.Tightest();
  Json json = StageData(stage);
  json["peak_section"] = stage.peak_section;
  json["peak_place"] = stage.peak_module.empty() ? stage.peak_name : stage.peak_module;
  for (const char* list : {"kinds", "curve", "live", "stages", "advice"})
    json[list] = Json::array();
  for (const MemoryKind kind : kMemoryKinds) json["kinds"].push_back(MemoryKindName(kind));
  for (const MemoryBytes& bytes : BytesOverStep(plan, tightest, step_seconds)) {
    json["curve"].push_back(BytesData(bytes));
  }
  for (const LiveValues& values : absl::MakeSpan(stage.live).subspan(0, kMostLiveValues)) {
    json["live"].push_back({{"name", values.name},
                            {"module", values.module},
                            {"kind", MemoryKindName(values.kind)},
                            {"count", values.count},
                            {"bytes", values.bytes}});
  }
  for (const StageMemory& each : memory.stages) json["stages"].push_back(StageData(each));
  for (const MemoryAdvice& advice : memory.advice) {
    json["advice"].push_back(
        {{"flags", advice.flags}, {"peak_bytes", advice.peak_bytes}, {"fits", advice.fits}});
  }
  return json;
}

}  // namespace apcc::report
