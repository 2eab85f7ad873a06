// Where the taps of windows fall in one dense plane of an image, for any number of axes. Elements,
// windows and taps are all numbered in row-major order.
#ifndef APCC_RUNTIME_CPU_WINDOW_TAPS_H_
#define APCC_RUNTIME_CPU_WINDOW_TAPS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/cluster/cpu_work.h"
#include "ir/layout/window.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {

class Taps {
 public:
  explicit Taps(absl::Span<const WindowAxis> axes);

  // Of one plane.
  int64_t elements() const { return elements_; }
  int64_t windows() const { return lines_ * last_.windows; }
  // In one window.
  int64_t count() const { return count_; }

  // Of one ForEach over all windows, whose visits are of this unit.
  CpuWork Pass(CpuUnit visit) const {
    const auto visits = static_cast<double>(windows());
    return {{visit, visits},
            {CpuUnit::kTapLine, static_cast<double>(lines_)},
            {CpuUnit::kScalarOperation, last_.stride == 1 ? 0 : visits / 2}};
  }

  // Calls `visit(window, element)` for each of `some` windows whose `tap` is not padding.
  template <typename Visitor>
  void ForEach(int64_t tap, Share some, Visitor visit) const {
    if (some.size() == 0) return;
    // Copies, which no store of `visit` can alias.
    const int64_t length = last_.windows;
    const int64_t stride = last_.stride;
    const int64_t offset = last_.At(0, tap % last_.size);
    const Share inside = inside_[tap % last_.size];
    const int64_t* starts = &line_starts_[tap / last_.size * lines_];
    for (int64_t line = some.begin / length; line * length < some.end; ++line) {
      if (starts[line] == kPadding) continue;
      const int64_t first = line * length;
      const int64_t begin = std::max(inside.begin, some.begin - first);
      const int64_t end = std::min(inside.end, some.end - first);
      const int64_t start = starts[line] + offset;
      // The compiler turns these into vector loops only if it knows the stride.
      if (stride == 1) {
        for (int64_t i = begin; i < end; ++i) visit(first + i, start + i);
      } else if (stride == 2) {
        for (int64_t i = begin; i < end; ++i) visit(first + i, start + 2 * i);
      } else {
        for (int64_t i = begin; i < end; ++i) visit(first + i, start + i * stride);
      }
    }
  }

  template <typename Visitor>
  void ForEach(int64_t tap, Visitor visit) const {
    ForEach(tap, {0, windows()}, visit);
  }

 private:
  static constexpr int64_t kPadding = -1;

  // A line runs along this axis.
  WindowAxis last_;
  int64_t elements_;
  int64_t count_;
  // Of windows.
  int64_t lines_ = 1;
  // For each tap of the other axes and each line of windows, where its line of the image starts.
  std::vector<int64_t> line_starts_;
  // For each tap of the last axis, the windows of a line in which it is not padding.
  std::vector<Share> inside_;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_WINDOW_TAPS_H_
