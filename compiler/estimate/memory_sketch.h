// What a stage would hold under other flags, guessed from its values without compiling again.
// Values shrink, grow, or live for another time, and the peak is then found anew.
#ifndef APCC_COMPILER_ESTIMATE_MEMORY_SKETCH_H_
#define APCC_COMPILER_ESTIMATE_MEMORY_SKETCH_H_

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/estimate/value_flow.h"

namespace apcc {

// The flags that decide memory.
struct Savings {
  int zero = 0;
  int64_t microbatches = 1;
  bool half_precision = false;
  bool fused_attention = false;
  bool sequence_parallel = false;
  bool full_recompute = false;
  // Or else 1F1B and its kin, which keep only as many micro-batches as there are stages to come.
  bool gpipe = false;

  bool operator==(const Savings&) const = default;
};

// What is the same in all stages.
struct JobFacts {
  static JobFacts Of(const plan::Plan& plan);

  Savings savings;
  // Those that ZeRO would split over.
  std::set<std::string> data_axes;
  // The first other one that splits a parameter. May be empty.
  std::string tensor_axis;
  // The examples of a micro-batch on one rank. 1 if the batch cannot be cut.
  int64_t rows = 1;
};

// Each function below takes the values from the plan's own savings to `wanted`. Call them in order.
struct MemorySketch {
  const plan::Plan& plan;
  const JobFacts& facts;
  const plan::RankProgram& program;
  const ValueFlow& flow;
  Savings wanted;
  // At first, one for each value of `flow`. One that would not exist has no bytes.
  std::vector<HeldValue> values;
};

void SketchFusedAttention(MemorySketch& sketch);
void SketchSequenceParallel(MemorySketch& sketch);
void SketchRecompute(MemorySketch& sketch);
void SketchPrecision(MemorySketch& sketch);
void SketchMicrobatches(MemorySketch& sketch);
// Parameters, their copies and gradients, and the optimizer's state, under all of `wanted`.
void SketchModelState(MemorySketch& sketch);

// The repeated block that a module is in, as "h.3" of "h.3.mlp.fc". Empty if there is none.
std::string_view BlockOf(std::string_view module);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_MEMORY_SKETCH_H_
