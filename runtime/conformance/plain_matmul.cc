#include "runtime/conformance/plain_matmul.h"

#include <numeric>
#include <utility>
#include <variant>

namespace apcc::runtime {

std::vector<double> PlainMatMul(Memory memory, const plan::Instruction& instruction) {
  const plan::View& result = instruction.outputs[0];
  const size_t row = result.shape.size() - 2;
  const int64_t m = result.shape[row];
  const int64_t n = result.shape[row + 1];
  const int64_t k = instruction.inputs[0].shape.back();
  plan::View transposed = instruction.inputs[1];
  std::swap(transposed.shape[row], transposed.shape[row + 1]);
  std::swap(transposed.strides[row], transposed.strides[row + 1]);
  const std::vector<double> rows = memory.Read(instruction.inputs[0]);
  const std::vector<double> columns = memory.Read(transposed);
  const bool relu = std::get<plan::MatMul>(instruction.operation).relu;

  int64_t element = 0;
  ForEachIndex(result.shape, [&](const Shape& at) {
    const int64_t batch = element++ / (m * n);
    const double* left = rows.data() + (batch * m + at[row]) * k;
    const double* right = columns.data() + (batch * n + at[row + 1]) * k;
    double sum = std::inner_product(left, left + k, right, 0.0);
    if (instruction.inputs.size() > 2) {
      sum += LoadDouble(result.type, memory.At(instruction.inputs[2], at));
    }
    std::byte* target = memory.At(result, at);
    StoreDouble(result.type, sum, target);
    if (relu && LoadDouble(result.type, target) < 0) StoreDouble(result.type, 0, target);
  });
  return memory.Read(SpanOf(result));
}

}  // namespace apcc::runtime
