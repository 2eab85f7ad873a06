#include "runtime/cpu/sequence.h"

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/element.h"

namespace apcc::cpu {
namespace {

class ScanKernel final : public Kernel {
 public:
  ScanKernel(const plan::Scan& scan, const plan::View& output, int threads)
      : scan_(scan),
        type_(output.type),
        outer_(output.shape[0]),
        length_(output.shape[1]),
        inner_(output.shape[2]),
        threads_(UsefulThreads(ElementCount(output.shape), threads)) {}

  absl::Status Run(const KernelCall& call) const override {
    call.pool->Run(threads_, [&](int thread) {
      const Share lines = ShareOf(outer_ * inner_, thread, threads_);
      VisitType(type_, [&]<typename T>() {
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          const int64_t first = line / inner_ * length_ * inner_ + line % inner_;
          ScanLine(reinterpret_cast<const T*>(call.inputs[0]) + first,
                   reinterpret_cast<T*>(call.outputs[0]) + first);
        }
      });
    });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    return {{inner_ > 1 ? CpuUnit::kStridedElement : CpuUnit::kScalarOperation,
             2 * MostTasks(outer_ * inner_, threads_) * static_cast<double>(length_)}};
  }

 private:
  template <typename T>
  void ScanLine(const T* in, T* out) const {
    using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    Sum sum = 0;
    for (int64_t i = 0; i < length_; ++i) {
      const int64_t at = (scan_.reverse ? length_ - 1 - i : i) * inner_;
      const Sum before = sum;
      sum += Convert<Sum>(in[at]);
      out[at] = Convert<T>(scan_.exclusive ? before : sum);
    }
  }

  plan::Scan scan_;
  ElementType type_;
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  int threads_;
};

class IotaKernel final : public Kernel {
 public:
  IotaKernel(plan::Iota iota, ElementType type) : iota_(std::move(iota)), type_(type) {}

  absl::Status Run(const KernelCall& call) const override {
    VisitType(type_, [&]<typename T>() {
      auto* out = reinterpret_cast<T*>(call.outputs[0]);
      for (const apcc::Run run : iota_.values) {
        for (int64_t i = 0; i < run.length; ++i) *out++ = Convert<T>(run.start + i);
      }
    });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    CpuWork work;
    for (const apcc::Run run : iota_.values) {
      work[CpuUnit::kScalarOperation] += static_cast<double>(run.length);
    }
    return work;
  }

 private:
  plan::Iota iota_;
  ElementType type_;
};

}  // namespace

std::unique_ptr<Kernel> PrepareScan(const plan::Scan& scan, const plan::View& output, int threads) {
  return std::make_unique<ScanKernel>(scan, output, threads);
}

std::unique_ptr<Kernel> PrepareIota(const plan::Iota& iota, const plan::View& output) {
  return std::make_unique<IotaKernel>(iota, output.type);
}

}  // namespace apcc::cpu
