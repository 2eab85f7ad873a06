// The fused expressions that calibration times. Each adds one probe that is mostly one kind of
// work.
#ifndef APCC_COMPILER_CALIBRATE_FUSED_PROBES_H_
#define APCC_COMPILER_CALIBRATE_FUSED_PROBES_H_

#include <cstdint>

#include "compiler/calibrate/probe_program.h"

namespace apcc::calibration {

// Adds up as many tensors. One is a copy, and none a fill.
void AddSum(int inputs, int64_t elements, ProbeBuilder& probes, ElementType type = proto::F32);
// Moves each of as many tensors towards one input, in place, as an optimizer does.
void AddUpdate(int tensors, int64_t elements, ProbeBuilder& probes);

struct Chain {
  // Takes floats, and keeps values near 1 ordinary. A second argument is the input again.
  proto::ScalarFunction function = proto::MUL;
  int arguments = 1;
  int length = 1;
  ElementType type = proto::F32;
};
void AddChain(const Chain& chain, int64_t elements, ProbeBuilder& probes);
// Draws a number for each element, and keeps it or drops it.
void AddDropout(int64_t rows, int64_t width, ProbeBuilder& probes);

// Divides rows by their sums, twice.
void AddNormalization(int64_t rows, int64_t width, ProbeBuilder& probes);
// Multiplies by a row of weights, four times.
void AddScaling(int64_t rows, int64_t width, ProbeBuilder& probes);
// Sums three powers of each column.
void AddColumnSums(int64_t rows, int64_t width, ProbeBuilder& probes);
void AddTransposition(int64_t rows, int64_t width, ProbeBuilder& probes);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_FUSED_PROBES_H_
