// One device's generated kernels. They are collected while instructions are prepared, and then
// compiled together, on all cores.
#ifndef APCC_RUNTIME_CUDA_JIT_H_
#define APCC_RUNTIME_CUDA_JIT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/kernel_source.h"
#include "runtime/cuda/resources.h"

namespace apcc::cuda {

class Function {
 public:
  explicit Function(KernelSource source) : source_(std::move(source)) {}

  // Does nothing for no blocks. Each argument has the size of the kernel's parameter.
  template <typename... Arguments>
  absl::Status Launch(int64_t blocks, CUstream stream, Arguments... arguments) const {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...));
    void* addresses[] = {static_cast<void*>(&arguments)..., nullptr};
    return LaunchWith(blocks, stream, addresses);
  }
  // The same, with `value_of` each of `sources` as the arguments.
  template <typename Source, typename ValueOf>
  absl::Status LaunchWithValuesOf(int64_t blocks, CUstream stream,
                                  const std::vector<Source>& sources, ValueOf value_of) const {
    constexpr size_t kUsualCount = 32;
    using Value = std::invoke_result_t<ValueOf, const Source&>;
    static_assert(std::is_trivially_copyable_v<Value>);
    absl::InlinedVector<Value, kUsualCount> values(sources.size());
    absl::InlinedVector<void*, kUsualCount> addresses(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      values[i] = value_of(sources[i]);
      addresses[i] = static_cast<void*>(&values[i]);
    }
    return LaunchWith(blocks, stream, addresses.data());
  }

  // The same, with the address of each argument.
  absl::Status LaunchWith(int64_t blocks, CUstream stream, void** addresses) const;

 private:
  friend class Jit;

  KernelSource source_;
  Module module_;
  CUfunction function_ = nullptr;
};

// Not thread-safe.
class Jit {
 public:
  // The compute capability is 90 for 9.0.
  explicit Jit(int compute_capability) : compute_capability_(compute_capability) {}

  // The function lasts as long as this, and can be launched after the next Load. Equal sources
  // share one.
  const Function& Add(KernelSource source);
  absl::Status Load();

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  int compute_capability_;
  std::map<std::string, Function> functions_;
  std::vector<std::string> warnings_;
};

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_JIT_H_
