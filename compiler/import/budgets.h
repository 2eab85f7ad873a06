// A few bytes of a model can ask for much work at import, and can ask again and again. So such work
// is charged to budgets that last for the whole model, before it is done.
#ifndef APCC_COMPILER_IMPORT_BUDGETS_H_
#define APCC_COMPILER_IMPORT_BUDGETS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/dialect/builder.h"

namespace apcc {

struct Budget {
  // Completes "the model needs more than the limit of N".
  std::string_view unit;
  int64_t limit = 0;
};

inline constexpr Budget kKnownValues = {"operations to compute shapes and settings", 1 << 24};
// Without it, indices are only treated as unknown.
inline constexpr Budget kExaminedIndices = {"operations to examine indices", 1 << 27};
inline constexpr Budget kResizeTables = {"indices for resizing", 1 << 25};
inline constexpr Budget kSequenceItems = {"tensors in sequences", 1 << 22};

// `op` is any op of the program, which keeps the accounts. A refusal spends nothing.
absl::Status Spend(const Budget& budget, double amount, Operation* op);
// Removes the accounts from a program that is whole.
void CloseBudgets(ProgramOp program);

// As EvaluateConstant, but charges `budget` for all but the smallest computations.
absl::StatusOr<HostTensor> EvaluateWithin(const Budget& budget, Value value);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_BUDGETS_H_
