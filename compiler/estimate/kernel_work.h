// What a kernel of a plan does, in the terms of ir/cluster/kernel_prices.h. The plan need not have
// been verified, so a view or a dimension may be missing.
#ifndef APCC_COMPILER_ESTIMATE_KERNEL_WORK_H_
#define APCC_COMPILER_ESTIMATE_KERNEL_WORK_H_

#include "absl/types/span.h"
#include "ir/cluster/kernel_prices.h"
#include "ir/plan/rank_program.h"

namespace apcc {

// That of its first view.
ElementType MainType(const plan::Instruction& instruction);
double BytesOfViews(absl::Span<const plan::View> views);
// Each element counts once per view, however often a view repeats it.
double BytesTouched(const plan::Instruction& instruction);

// Those of a matmul, a convolution or an attention, and 0 for any other instruction. Hidden scores
// count too.
double MatMulFlops(const plan::Instruction& instruction);

// Of an instruction other than a wait or a collective, when nothing else runs.
double KernelSeconds(const KernelPrices& prices, const plan::Instruction& instruction);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_KERNEL_WORK_H_
