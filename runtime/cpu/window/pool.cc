#include "runtime/cpu/window/pool.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/layout/window.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/staging.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/element.h"
#include "runtime/cpu/window/taps.h"

namespace apcc::cpu {
namespace {

// Threads share the planes, and pass over each once for every tap. The loops avoid branches on
// the data, which would be mispredicted.
template <typename T>
class PoolKernel final : public Kernel {
 public:
  PoolKernel(const plan::Window& window, T lowest, const plan::View& output, int threads)
      : kind_(window.kind),
        taps_(window.axes),
        lowest_(lowest),
        planes_(output.shape[0] * output.shape[1]),
        threads_(UsefulThreads(planes_ * (taps_.windows() * taps_.count() + taps_.elements()),
                               threads)) {
    if (kind_ == proto::MAX_POOL_TAP) thread_scratch_.Add(taps_.windows() * int64_t{sizeof(T)});
  }

  int64_t scratch_bytes() const override { return threads_ * thread_scratch_.bytes(); }

  absl::Status Run(const KernelCall& call) const override {
    call.pool->Run(threads_, [&](int thread) {
      const Share planes = ShareOf(planes_, thread, threads_);
      for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
        RunPlane(call, plane, call.scratch + thread * thread_scratch_.bytes());
      }
    });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    const bool adds = kind_ == proto::SUM_POOL || kind_ == proto::SUM_POOL_GRADIENT;
    const int64_t passes = taps_.count() * (kind_ == proto::MAX_POOL_TAP ? 2 : 1);
    CpuWork plane =
        taps_.Pass(adds ? CpuUnit::kAddedTap : CpuUnit::kComparedTap) * static_cast<double>(passes);
    auto read = static_cast<double>(taps_.elements() * sizeof(T));
    auto written = static_cast<double>(taps_.windows() * sizeof(T));
    if (WritesImage(kind_)) std::swap(read, written);
    plane += {{CpuUnit::kReadByte, read}, {CpuUnit::kWrittenByte, written}};
    return plane * MostTasks(planes_, threads_);
  }

 private:
  static T Sum(T a, T b) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  }

  void RunPlane(const KernelCall& call, int64_t plane, std::byte* scratch) const {
    const bool writes_image = WritesImage(kind_);
    const int64_t windows = taps_.windows();
    const T* in = reinterpret_cast<const T*>(call.inputs[0]) +
                  plane * (writes_image ? windows : taps_.elements());
    if (kind_ == proto::MAX_POOL_TAP) {
      return FindTaps(in, reinterpret_cast<T*>(scratch),
                      reinterpret_cast<int32_t*>(call.outputs[0]) + plane * windows);
    }
    const int64_t count = writes_image ? taps_.elements() : windows;
    T* out = reinterpret_cast<T*>(call.outputs[0]) + plane * count;
    if (kind_ == proto::MAX_POOL) return FindMaxima(in, out);
    std::fill_n(out, count, 0);
    for (int32_t tap = 0; tap < taps_.count(); ++tap) {
      if (kind_ == proto::SUM_POOL) {
        taps_.ForEach(tap, [=](int64_t w, int64_t e) { out[w] = Sum(out[w], in[e]); });
      } else if (kind_ == proto::SUM_POOL_GRADIENT) {
        taps_.ForEach(tap, [=](int64_t w, int64_t e) { out[e] = Sum(out[e], in[w]); });
      } else {
        const auto* chosen = reinterpret_cast<const int32_t*>(call.inputs[1]) + plane * windows;
        taps_.ForEach(tap, [=](int64_t w, int64_t e) {
          const std::array<T, 2> terms = {0, in[w]};
          out[e] = Sum(out[e], terms[chosen[w] == tap]);
        });
      }
    }
  }

  void FindMaxima(const T* image, T* maxima) const {
    std::fill_n(maxima, taps_.windows(), lowest_);
    for (int64_t tap = 0; tap < taps_.count(); ++tap) {
      taps_.ForEach(tap, [=](int64_t w, int64_t e) {
        const T value = image[e];
        const T before = maxima[w];
        // Adding carries a NaN over.
        maxima[w] = (value > before ? value : before) + (std::isnan(value) ? value : 0);
      });
    }
  }

  void FindTaps(const T* image, T* maxima, int32_t* chosen) const {
    FindMaxima(image, maxima);
    std::fill_n(chosen, taps_.windows(), -1);
    // From the last tap to the first, so that the first of equal elements stays.
    for (auto tap = static_cast<int32_t>(taps_.count()); tap-- > 0;) {
      taps_.ForEach(tap, [=](int64_t w, int64_t e) {
        const int32_t wins = int32_t{image[e] == maxima[w]} | int32_t{std::isnan(image[e])};
        chosen[w] += wins * (tap - chosen[w]);
      });
    }
  }

  proto::WindowKind kind_;
  Taps taps_;
  T lowest_;
  int64_t planes_;
  int threads_;
  ScratchLayout thread_scratch_;
};

}  // namespace

std::unique_ptr<Kernel> PreparePool(const plan::Window& window, ElementType type,
                                    const Views& views, int threads) {
  return VisitType(type, [&]<typename T>() -> std::unique_ptr<Kernel> {
    return std::make_unique<PoolKernel<Lane<T>>>(window, Lowest<T>(), views.outputs[0], threads);
  });
}

}  // namespace apcc::cpu
