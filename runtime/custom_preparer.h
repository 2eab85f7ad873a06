// How the caller supplies the kernels of a plan's custom ops.
#ifndef APCC_RUNTIME_CUSTOM_PREPARER_H_
#define APCC_RUNTIME_CUSTOM_PREPARER_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "ir/plan/rank_program.h"
#include "runtime/task.h"

namespace apcc::runtime {

// For an instruction that is a plan::Custom. Gives null if the caller has no such kernel.
using CustomPreparer =
    std::function<std::unique_ptr<Task>(const plan::Instruction& instruction, int64_t rank)>;

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CUSTOM_PREPARER_H_
