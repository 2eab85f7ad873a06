// Runs a kernel on one slice of its batch after another. A kernel that stages its operands then
// needs scratch for a slice, and not for a second copy of tensors that the plan has counted once.
#ifndef APCC_RUNTIME_CPU_SLICES_H_
#define APCC_RUNTIME_CPU_SLICES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/staging.h"

namespace apcc::cpu {

struct Slicing {
  // Of every view, where all have one size.
  size_t dimension = 0;
  int64_t length = 0;
  // A view that lacks the dimension, and is given whole. Outputs count after the inputs.
  std::optional<size_t> whole;
};

// The longest slice, in multiples of `grain`, whose copies from `given` to `wanted` stay small. It
// may exceed the `size` of the dimension.
int64_t SliceLength(const Views& given, const Views& wanted, int64_t size, int64_t grain,
                    int threads);

using SlicePreparer =
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<Kernel>>(const Views& slice, bool is_first)>;
// There must be more than one slice, and the first view must be cut.
absl::StatusOr<std::unique_ptr<Kernel>> PrepareInSlices(const Views& views, const Slicing& slicing,
                                                        SlicePreparer prepare);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_SLICES_H_
