// The views of an Attention instruction, by what they are for.
#ifndef APCC_RUNTIME_CPU_ATTENTION_OPERANDS_H_
#define APCC_RUNTIME_CPU_ATTENTION_OPERANDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/staging.h"
#include "runtime/cpu/thread_pool.h"
#include "support/rounding.h"

namespace apcc::cpu {

struct AttentionOperands {
  // Numbers of inputs.
  static constexpr int kQueries = 0;
  static constexpr int kKeys = 1;
  static constexpr int kValues = 2;
  static constexpr int kFirstBias = 3;
  int first_mask() const { return kFirstBias + op.biases; }
  int first_compared() const { return first_mask() + op.masks; }
  int row_keys() const { return first_compared() + 2 * static_cast<int>(op.comparisons.size()); }
  int result_gradient() const { return static_cast<int>(views.inputs.size()) - 1; }

  ElementType type() const { return views.inputs[kQueries].type; }
  size_t batch_rank() const { return views.inputs[kQueries].shape.size() - 2; }
  absl::Span<const int64_t> batch_shape() const {
    return absl::MakeConstSpan(views.inputs[kQueries].shape).first(batch_rank());
  }
  int64_t queries() const { return views.inputs[kQueries].shape[batch_rank()]; }
  int64_t keys() const { return views.inputs[kKeys].shape[batch_rank()]; }
  int64_t key_size() const { return views.inputs[kKeys].shape.back(); }
  int64_t value_size() const { return views.inputs[kValues].shape.back(); }

  // Fewer rows skip more of what a causal mask hides, and more make faster products.
  static constexpr int64_t kBlockRows = 64;
  int64_t blocks() const { return DivideUp(queries(), kBlockRows); }
  int64_t block_rows() const { return std::min(kBlockRows, queries()); }
  Share RowsOf(int64_t block) const {
    return {block * kBlockRows, std::min((block + 1) * kBlockRows, queries())};
  }

  Matrix Input(const KernelCall& call, int input, int64_t batch) const {
    return MatrixOf(views.inputs[input], call.inputs[input], batch);
  }
  Matrix Output(const KernelCall& call, size_t output, int64_t batch) const {
    return MatrixOf(views.outputs[output], call.outputs[output], batch);
  }

  plan::Attention op;
  // Floats are all f32 or all f64, and the row keys are [batch..., q, 1].
  Views views;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_ATTENTION_OPERANDS_H_
