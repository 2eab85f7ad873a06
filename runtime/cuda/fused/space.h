// How operands lie in a problem's index space, and orders of its dimensions that suit them.
#ifndef APCC_RUNTIME_CUDA_FUSED_SPACE_H_
#define APCC_RUNTIME_CUDA_FUSED_SPACE_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/cuda/fused/problem.h"

namespace apcc::cuda::fused {

// The most that one thread moves with one instruction.
inline constexpr int kVectorBytes = 16;

struct Axis {
  int64_t size = 1;
  int64_t stride = 0;
};

// The dimensions as the operand sees them, innermost first: neighbours merge where its strides
// allow.
std::vector<Axis> AxesOf(const Problem& problem, const Operand& operand, Dimensions dimensions);

// Whether the operand has a stride other than 0 along any of the dimensions, or along each.
bool MovesAlongAny(const Operand& operand, Dimensions dimensions);
bool MovesAlongEach(const Operand& operand, Dimensions dimensions);

// The inputs, and then what the stores write.
std::vector<const Operand*> OperandsOf(const Problem& problem);

// The others stay at index 0.
void KeepDimensions(Problem& problem, absl::FunctionRef<bool(int)> keeps);

// The dimension along which most of the bytes are closest together. There must be one.
int InnermostDimension(const Problem& problem);

// Makes a row of the dimensions that are `in_row`. Both they and the others are put in the order in
// which most of the bytes lie.
void ArrangeRows(Problem& problem, absl::FunctionRef<bool(int)> in_row);

// These two are for a problem that is one arranged row. Neighbours merge if all operands allow.
void MergeDimensions(Problem& problem);
// If some operand is dense along another dimension than the last, cuts both into tiles, so that a
// block uses whole cache lines of either. True if it did.
bool TileTransposition(Problem& problem);

}  // namespace apcc::cuda::fused

#endif  // APCC_RUNTIME_CUDA_FUSED_SPACE_H_
