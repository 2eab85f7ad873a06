#include "runtime/cpu/top_k.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <ranges>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/element.h"

namespace apcc::cpu {
namespace {

template <typename T>
bool IsLarger(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

class TopKKernel final : public Kernel {
 public:
  TopKKernel(const plan::TopK& top_k, const plan::View& values, const plan::View& places,
             int threads)
      : smallest_(top_k.smallest),
        type_(values.type),
        rows_(values.shape[0]),
        length_(values.shape[1]),
        k_(places.shape[1]),
        threads_(UsefulThreads(ElementCount(values.shape), threads)) {}

  absl::Status Run(const KernelCall& call) const override {
    call.pool->Run(threads_, [&](int thread) {
      const Share rows = ShareOf(rows_, thread, threads_);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        VisitType(type_, [&]<typename T>() {
          const T* values = reinterpret_cast<const T*>(call.inputs[0]) + row * length_;
          const auto precedes = [&](int64_t i, int64_t j) {
            const auto a = Convert<Lane<T>>(values[smallest_ ? j : i]);
            const auto b = Convert<Lane<T>>(values[smallest_ ? i : j]);
            return i < j ? !IsLarger(b, a) : IsLarger(a, b);
          };
          SelectFirst(precedes, reinterpret_cast<int64_t*>(call.outputs[0]) + row * k_);
        });
      }
    });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    // A comparison through a pointer for each element, and a few more for each that is kept.
    return {{CpuUnit::kIndex, MostTasks(rows_, threads_) * static_cast<double>(length_ + 4 * k_)}};
  }

 private:
  void SelectFirst(absl::FunctionRef<bool(int64_t, int64_t)> precedes, int64_t* places) const {
    std::ranges::partial_sort_copy(std::views::iota(int64_t{0}, length_),
                                   std::ranges::subrange(places, places + k_), precedes);
  }

  bool smallest_;
  ElementType type_;
  int64_t rows_;
  int64_t length_;
  int64_t k_;
  int threads_;
};

}  // namespace

std::unique_ptr<Kernel> PrepareTopK(const plan::TopK& top_k, const plan::View& values,
                                    const plan::View& places, int threads) {
  return std::make_unique<TopKKernel>(top_k, values, places, threads);
}

}  // namespace apcc::cpu
