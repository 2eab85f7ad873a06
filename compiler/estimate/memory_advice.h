// Which flags would make a plan fit, by the sketches of memory_sketch.h.
#ifndef APCC_COMPILER_ESTIMATE_MEMORY_ADVICE_H_
#define APCC_COMPILER_ESTIMATE_MEMORY_ADVICE_H_

#include <vector>

#include "absl/types/span.h"
#include "compiler/estimate/memory.h"

namespace apcc {

// `programs` has one rank's for each of `stages`. Gives MemoryEstimate::advice.
std::vector<MemoryAdvice> AdviseOnMemory(const plan::Plan& plan,
                                         absl::Span<const StageMemory> stages,
                                         absl::Span<const plan::RankProgram> programs);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_MEMORY_ADVICE_H_
