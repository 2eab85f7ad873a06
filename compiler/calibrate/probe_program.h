// A rank's program of probes: instructions that exist only to be timed. No probe reads what
// another writes, so their values stay ordinary however often they run.
#ifndef APCC_COMPILER_CALIBRATE_PROBE_PROGRAM_H_
#define APCC_COMPILER_CALIBRATE_PROBE_PROGRAM_H_

#include <array>
#include <cstdint>
#include <vector>

#include "ir/plan/rank_program.h"

namespace apcc::calibration {

struct Probes {
  // Its step is one call of one section, on one stream.
  plan::RankProgram program;
  // This much of the arena must hold floats before the first step.
  int64_t filled_bytes = 0;

  const std::vector<plan::Instruction>& instructions() const {
    return program.sections.front().instructions;
  }
};

class ProbeBuilder {
 public:
  // Operands take turns in stretches of about this size, so that caches hold them no better than
  // they hold a model's.
  explicit ProbeBuilder(int64_t stretch_bytes) : stretch_bytes_(stretch_bytes) {}

  // These give dense views. State is both read and written, always as f32.
  plan::View Input(ElementType type, const Shape& shape) { return Take(kInputs, type, shape); }
  plan::View State(const Shape& shape) { return Take(kState, proto::F32, shape); }
  plan::View Output(ElementType type, const Shape& shape) { return Take(kOutputs, type, shape); }
  // One dimension of i64, which start-up fills.
  plan::View Indices(std::vector<Run> values);

  void Add(plan::Operation operation, std::vector<plan::View> inputs,
           std::vector<plan::View> outputs);
  Probes Finish(int64_t rank) &&;

 private:
  // In the order of the arena.
  enum Area : uint8_t { kInputs, kState, kOutputs, kIndices };
  struct Stretch {
    int64_t next = 0;
    int64_t bytes = 0;
  };

  plan::View Take(Area area, ElementType type, const Shape& shape);

  int64_t stretch_bytes_;
  std::array<Stretch, 4> stretches_;
  // By buffer, whose offset counts from the start of its area until Finish.
  std::vector<Area> areas_;
  plan::RankProgram program_{.sections = {{.name = "probes"}}, .schedule = {plan::Call{}}};
};

// With other strides and a shape that they suit.
plan::View Viewed(plan::View view, Shape shape, Shape strides);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_PROBE_PROGRAM_H_
