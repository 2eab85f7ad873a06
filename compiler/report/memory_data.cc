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

void WriteBytes(const MemoryBytes& bytes, JsonWriter& json) {
  json.Array([&] {
    for (const MemoryKind kind : kMemoryKinds) json.Value(bytes[kind]);
  });
}

void WriteStage(const StageMemory& stage, JsonWriter& json) {
  json.Field("rank", stage.rank);
  json.Field("peak_bytes", stage.arena_bytes);
  json.Field("device_bytes", stage.device_bytes);
  WriteBytes(stage.at_peak, json.Key("at_peak"));
}

}  // namespace

void WriteMemory(const plan::Plan& plan, const MemoryEstimate& memory,
                 const plan::RankTrace& tightest, double step_seconds, JsonWriter& json) {
  const StageMemory& stage = memory.Tightest();
  json.Object([&] {
    WriteStage(stage, json);
    json.Field("peak_section", stage.peak_section);
    json.Field("peak_place", stage.peak_module.empty() ? stage.peak_name : stage.peak_module);
    json.Key("kinds").Array([&] {
      for (const MemoryKind kind : kMemoryKinds) json.Value(MemoryKindName(kind));
    });
    json.Key("curve").Array([&] {
      for (const MemoryBytes& bytes : BytesOverStep(plan, tightest, step_seconds)) {
        WriteBytes(bytes, json);
      }
    });
    const auto largest = absl::MakeSpan(stage.live).subspan(0, kMostLiveValues);
    json.Key("live").Objects(largest, [&](const LiveValues& values) {
      json.Field("name", values.name);
      json.Field("module", values.module);
      json.Field("kind", MemoryKindName(values.kind));
      json.Field("count", values.count);
      json.Field("bytes", values.bytes);
    });
    json.Key("stages").Objects(memory.stages,
                               [&](const StageMemory& each) { WriteStage(each, json); });
    json.Key("advice").Objects(memory.advice, [&](const MemoryAdvice& advice) {
      json.Field("flags", advice.flags);
      json.Field("peak_bytes", advice.peak_bytes);
      json.Field("fits", advice.fits);
    });
  });
}

}  // namespace apcc::report
