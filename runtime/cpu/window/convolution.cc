#include "runtime/cpu/window/convolution.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/layout/window.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/staging.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/window/shifts.h"
#include "runtime/cpu/window/taps.h"
#include "support/rounding.h"

namespace apcc::cpu {
namespace {

// The most windows and the most depth of a panel, which should stay in the cache.
constexpr int64_t kPanelWindows = 512;
constexpr int64_t kPanelDepth = 256;
// Panels are cut at multiples of this, which suits oneDNN's registers.
constexpr int64_t kGrain = 16;

// Calls `visit` with nearly equal parts of `whole`, none longer than `most`.
template <typename Visitor>
void ForEachPart(Share whole, int64_t most, Visitor visit) {
  const auto parts = static_cast<int>(DivideUp(whole.size(), most));
  for (int i = 0; i < parts; ++i) {
    const Share part = ShareOf(whole.size(), i, parts, kGrain);
    visit(Share{whole.begin + part.begin, whole.begin + part.end});
  }
}

bool IsPointwise(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.pad == 0 && axis.image == axis.windows;
}

// For one image and group, windows [out, windows] = filter [out, depth] times the unfolded image
// [depth, windows], which has a row for each input channel and tap. Only a panel of that matrix
// exists at a time. Where a group has next to no channels, plain loops replace the product.
template <typename T>
class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const plan::Window& window, const Views& views, int threads, bool adds)
      : kind_(window.kind),
        adds_(adds),
        type_(views.outputs[0].type),
        taps_(window.axes),
        pointwise_(std::ranges::all_of(window.axes, IsPointwise)),
        pitch_(Pitch(std::min(taps_.windows(), kPanelWindows) * kWidth)) {
    const Shape& first = views.inputs[0].shape;
    const Shape& second = views.inputs[1].shape;
    batch_ = first[0];
    groups_ = first[1];
    in_ = WritesImage(kind_) ? second[2] : first[2];
    out_ = kind_ == proto::CONVOLVE_FILTER_GRADIENT ? second[2] : second[1];
    depth_ = in_ * taps_.count();
    depthwise_ = in_ * out_ <= 2;
    const int64_t multiplies = batch_ * groups_ * out_ * depth_ * taps_.windows();
    threads_ = UsefulThreads(multiplies / kMultipliesPerOperation, threads);
    if (kind_ == proto::CONVOLVE) panels_ = DivideUp(taps_.windows(), kPanelWindows);
    tasks_ = kind_ == proto::CONVOLVE_FILTER_GRADIENT ? groups_ : batch_ * groups_ * panels_;
    pieces_ = PiecesPerTask(tasks_, threads_);
    if (!pointwise_ && !depthwise_) {
      thread_scratch_.Add(std::min(depth_, kPanelDepth) * pitch_);
      shifts_ = Shifts<T>::Of(taps_);
    }
    gemm_scratch_ = thread_scratch_.Add(GemmScratchBytes(type_, depth_));
  }

  int64_t scratch_bytes() const override { return threads_ * thread_scratch_.bytes(); }

  absl::Status Run(const KernelCall& call) const override {
    const auto input = [&](int i) { return reinterpret_cast<const T*>(call.inputs[i]); };
    T* output = reinterpret_cast<T*>(call.outputs[0]);
    call.pool->Deal(threads_, tasks_ * pieces_, [&](int thread, int64_t task) {
      const Task own{task / pieces_, static_cast<int>(task % pieces_),
                     call.scratch + thread * thread_scratch_.bytes()};
      if (kind_ == proto::CONVOLVE) {
        Convolve(own, input(0), input(1), output);
      } else if (kind_ == proto::CONVOLVE_IMAGE_GRADIENT) {
        ImageGradient(own, input(0), input(1), output);
      } else {
        FilterGradient(own, input(0), input(1), output);
      }
    });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    const auto slabs = static_cast<double>(batch_ * groups_);
    const auto image = static_cast<double>(in_ * taps_.elements() * kWidth);
    const auto windows = static_cast<double>(out_ * taps_.windows() * kWidth);
    const bool writes_filter = kind_ == proto::CONVOLVE_FILTER_GRADIENT;
    const double written = writes_filter ? 0 : (WritesImage(kind_) ? image : windows);
    CpuWork slab = SlabWork();
    slab += {{CpuUnit::kReadByte, image + windows - written}, {CpuUnit::kWrittenByte, written}};
    CpuWork work = slab * slabs;
    work[CpuUnit::kReadByte] += static_cast<double>(groups_ * out_ * depth_ * kWidth);
    const int64_t tasks = tasks_ * pieces_;
    return work * (MostTasks(tasks, threads_) / static_cast<double>(tasks));
  }

 private:
  static constexpr int64_t kWidth = sizeof(T);

  // The arithmetic of one slab, in all its pieces.
  CpuWork SlabWork() const {
    const auto depth = static_cast<double>(depth_);
    const auto out = static_cast<double>(out_);
    if (depthwise_) return taps_.Pass(CpuUnit::kAddedTap) * (depth * out);
    const bool convolves = kind_ == proto::CONVOLVE;
    const auto panels = static_cast<double>(DivideUp(taps_.windows(), kPanelWindows));
    const double windows = static_cast<double>(taps_.windows()) / panels;
    const double piece = convolves ? depth : depth / pieces_;
    const double parts = std::ceil(piece / kPanelDepth);
    CpuWork work = convolves            ? GemmWork(type_, out / pieces_, windows, piece / parts)
                   : WritesImage(kind_) ? GemmWork(type_, piece / parts, windows, out)
                                        : GemmWork(type_, out, piece / parts, windows);
    work = work * (pieces_ * parts * panels);
    if (pointwise_) return work;
    CpuWork pass = taps_.Pass(WritesImage(kind_) ? CpuUnit::kAddedTap : CpuUnit::kCopiedTap);
    if (shifts_) pass[CpuUnit::kTapLine] = panels;
    work += pass * (piece * pieces_);
    return work;
  }

  struct Task {
    int64_t number = 0;
    int piece = 0;
    std::byte* scratch = nullptr;
  };

  // A slab is one group of one image.
  template <typename Pointer>
  Pointer ImageOf(Pointer images, int64_t slab) const {
    return images + slab * in_ * taps_.elements();
  }
  template <typename Pointer>
  Pointer WindowsOf(Pointer windows, int64_t slab) const {
    return windows + slab * out_ * taps_.windows();
  }
  template <typename Pointer>
  Pointer FilterOf(Pointer filters, int64_t slab) const {
    return filters + slab % groups_ * out_ * depth_;
  }
  Matrix WindowMatrix(const T* windows) const {
    return Matrix::Dense(windows, out_, taps_.windows(), kWidth);
  }
  Matrix FilterMatrix(const T* filter) const { return Matrix::Dense(filter, out_, depth_, kWidth); }

  void Multiply(const Task& task, const Matrix& a, const Matrix& b, const Matrix& c,
                bool adds) const {
    Gemm(type_, a, b, c, task.scratch + gemm_scratch_, adds);
  }

  // Where the channel starts that this row of the unfolded image comes from.
  int64_t PlaneOf(int64_t row) const { return row / taps_.count() * taps_.elements(); }

  // Calls `visit(window, element)` along one row of the unfolded image, but for its padding.
  template <typename Visitor>
  void ForEachInRow(int64_t row, Share some, Visitor visit) const {
    const int64_t plane = PlaneOf(row);
    taps_.ForEach(row % taps_.count(), some, [=](int64_t w, int64_t e) { visit(w, plane + e); });
  }

  // Where a panel of the unfolded image lies.
  Matrix Panel(const Task& task, const T* image, Share rows, Share some) const {
    if (!pointwise_) return {{task.scratch, pitch_, kWidth}, rows.size(), some.size()};
    return Matrix::Dense(image, depth_, taps_.windows(), kWidth).Rows(rows).Columns(some);
  }

  Matrix Unfold(const Task& task, const T* image, Share rows, Share some) const {
    for (int64_t row = rows.begin; row < rows.end && !pointwise_; ++row) {
      T* line = reinterpret_cast<T*>(task.scratch + (row - rows.begin) * pitch_);
      if (shifts_) {
        shifts_->Unfold(row % taps_.count(), some, image + PlaneOf(row), line);
        continue;
      }
      std::fill_n(line, some.size(), 0);
      ForEachInRow(row, some, [=](int64_t w, int64_t e) { line[w - some.begin] = image[e]; });
    }
    return Panel(task, image, rows, some);
  }

  // Adds the panel to the elements that it would be unfolded from.
  void Fold(const Task& task, Share rows, Share some, T* image) const {
    for (int64_t row = rows.begin; row < rows.end && !pointwise_; ++row) {
      const T* line = reinterpret_cast<T*>(task.scratch + (row - rows.begin) * pitch_);
      if (shifts_) {
        shifts_->Fold(row % taps_.count(), some, line, image + PlaneOf(row));
        continue;
      }
      ForEachInRow(row, some, [=](int64_t w, int64_t e) { image[e] += line[w - some.begin]; });
    }
  }

  // A task has a panel of one slab's windows, and a piece has some output channels.
  void Convolve(const Task& task, const T* images, const T* filters, T* results) const {
    const int64_t slab = task.number / panels_;
    const Share some = ShareOf(taps_.windows(), static_cast<int>(task.number % panels_),
                               static_cast<int>(panels_), kGrain);
    const Share channels = ShareOf(out_, task.piece, pieces_);
    if (channels.size() == 0) return;
    const T* image = ImageOf(images, slab);
    const T* filter = FilterOf(filters, slab);
    T* windows = WindowsOf(results, slab);
    if (!depthwise_) {
      return ForEachPart({0, depth_}, kPanelDepth, [&](Share rows) {
        Multiply(task, FilterMatrix(filter).Rows(channels).Columns(rows),
                 Unfold(task, image, rows, some),
                 WindowMatrix(windows).Rows(channels).Columns(some), rows.begin > 0);
      });
    }
    for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
      T* plane = windows + channel * taps_.windows();
      std::fill_n(plane + some.begin, some.size(), 0);
      for (int64_t row = 0; row < depth_; ++row) {
        const T weight = filter[channel * depth_ + row];
        ForEachInRow(row, some, [=](int64_t w, int64_t e) { plane[w] += weight * image[e]; });
      }
    }
  }

  // A task has one slab, and a piece has some input channels.
  void ImageGradient(const Task& task, const T* gradients, const T* filters, T* results) const {
    const Share channels = ShareOf(in_, task.piece, pieces_);
    const Share depth{channels.begin * taps_.count(), channels.end * taps_.count()};
    const Share all{0, taps_.windows()};
    const T* windows = WindowsOf(gradients, task.number);
    const T* filter = FilterOf(filters, task.number);
    T* image = ImageOf(results, task.number);
    if (depthwise_ || !pointwise_) {
      std::fill_n(image + channels.begin * taps_.elements(), channels.size() * taps_.elements(), 0);
    }
    if (!depthwise_) {
      return ForEachPart(depth, kPanelDepth, [&](Share rows) {
        ForEachPart(all, kPanelWindows, [&](Share some) {
          Multiply(task, FilterMatrix(filter).Columns(rows).Transposed(),
                   WindowMatrix(windows).Columns(some), Panel(task, image, rows, some),
                   /*adds=*/false);
          Fold(task, rows, some, image);
        });
      });
    }
    for (int64_t channel = 0; channel < out_; ++channel) {
      const T* plane = windows + channel * taps_.windows();
      for (int64_t row = depth.begin; row < depth.end; ++row) {
        const T weight = filter[channel * depth_ + row];
        ForEachInRow(row, all, [=](int64_t w, int64_t e) { image[e] += weight * plane[w]; });
      }
    }
  }

  // A task has one group of all images, and a piece has some of the filter's depth.
  void FilterGradient(const Task& task, const T* images, const T* gradients, T* results) const {
    const Share depth = ShareOf(depth_, task.piece, pieces_);
    T* filter = FilterOf(results, task.number);
    for (int64_t channel = 0; channel < out_ && !adds_; ++channel) {
      std::fill_n(filter + channel * depth_ + depth.begin, depth.size(), 0);
    }
    ForEachPart(depth, kPanelDepth, [&](Share rows) {
      for (int64_t slab = task.number; slab < batch_ * groups_; slab += groups_) {
        ForEachPart({0, taps_.windows()}, kPanelWindows, [&](Share some) {
          AddToFilter(task, ImageOf(images, slab), WindowsOf(gradients, slab), rows, some, filter);
        });
      }
    });
  }

  void AddToFilter(const Task& task, const T* image, const T* windows, Share rows, Share some,
                   T* filter) const {
    if (!depthwise_) {
      return Multiply(task, WindowMatrix(windows).Columns(some),
                      Unfold(task, image, rows, some).Transposed(),
                      FilterMatrix(filter).Columns(rows), /*adds=*/true);
    }
    for (int64_t channel = 0; channel < out_; ++channel) {
      const T* plane = windows + channel * taps_.windows();
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        T sum = 0;
        ForEachInRow(row, some, [&](int64_t w, int64_t e) {
#pragma clang fp reassociate(on)
          sum += plane[w] * image[e];
        });
        filter[channel * depth_ + row] += sum;
      }
    }
  }

  proto::WindowKind kind_;
  bool adds_;
  ElementType type_;
  Taps taps_;
  std::optional<Shifts<T>> shifts_;
  // The image is its own unfolded form.
  bool pointwise_;
  // Of a panel in scratch.
  int64_t pitch_;
  bool depthwise_ = false;
  int64_t batch_ = 0;
  int64_t groups_ = 0;
  int64_t in_ = 0;
  int64_t out_ = 0;
  int64_t depth_ = 0;
  int threads_ = 1;
  int64_t panels_ = 1;
  int64_t tasks_ = 0;
  int pieces_ = 1;
  // The panel, and then the product's scratch.
  ScratchLayout thread_scratch_;
  int64_t gemm_scratch_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> PrepareConvolution(const plan::Window& window, const Views& views,
                                           int threads, bool adds) {
  if (views.outputs[0].type == proto::F64) {
    return std::make_unique<ConvolutionKernel<double>>(window, views, threads, adds);
  }
  return std::make_unique<ConvolutionKernel<float>>(window, views, threads, adds);
}

}  // namespace apcc::cpu
