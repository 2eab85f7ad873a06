#include "runtime/cpu/window/window.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "ir/layout/element_type.h"
#include "ir/layout/window.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/slices.h"
#include "runtime/cpu/staging.h"
#include "runtime/cpu/tile/tile_op.h"
#include "runtime/cpu/window/convolution.h"
#include "runtime/cpu/window/pool.h"

namespace apcc::cpu {
namespace {

// Drops what lies beyond the axes from the image or the windows.
void Trim(const plan::Window& window, bool is_image, plan::View& view) {
  const size_t first = view.shape.size() - window.axes.size();
  for (size_t d = 0; d < window.axes.size(); ++d) {
    view.shape[first + d] = is_image ? window.axes[d].image : window.axes[d].windows;
  }
}

bool IsEmpty(const plan::View& view) { return ElementCount(view.shape) == 0; }

Views InLanes(Views views) {
  for (plan::View& view : views.inputs) view = Packed(view, LaneType(view.type), 0);
  views.outputs[0].type = LaneType(views.outputs[0].type);
  return views;
}

absl::StatusOr<std::unique_ptr<Kernel>> PrepareStaged(const plan::Window& window,
                                                      const Views& views, int threads, bool adds) {
  const Views wanted = InLanes(views);
  std::unique_ptr<Kernel> kernel = IsConvolution(window.kind)
                                       ? PrepareConvolution(window, wanted, threads, adds)
                                       : PreparePool(window, views.inputs[0].type, wanted, threads);
  return Stage(views, wanted, std::move(kernel), threads);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PrepareWindow(const plan::Window& window, Views views,
                                                      int threads) {
  // A dense view may give any stride to a dimension of size 1, and 0 to those around an empty one.
  for (plan::View& view : views.inputs) view = Packed(view, view.type, 0);
  views.outputs[0] = Packed(views.outputs[0], views.outputs[0].type, 0);
  Trim(window, !WritesImage(window.kind), views.inputs[0]);
  if (window.kind == proto::CONVOLVE_FILTER_GRADIENT || window.kind == proto::MAX_POOL_GRADIENT) {
    Trim(window, /*is_image=*/false, views.inputs[1]);
  }
  const bool convolves = IsConvolution(window.kind);
  if (IsEmpty(views.outputs[0]) || (convolves && std::ranges::any_of(views.inputs, IsEmpty))) {
    return PrepareZeros(views.outputs[0], threads);
  }

  const Views wanted = InLanes(views);
  const int64_t batch = views.inputs[0].shape[0];
  Slicing slicing{.length = SliceLength(views, wanted, batch, /*grain=*/threads, threads)};
  if (slicing.length >= batch) return PrepareStaged(window, views, threads, /*adds=*/false);

  // All slices share the filter, so it is staged once, and its gradient is rounded once.
  Views shared = views;
  if (window.kind == proto::CONVOLVE_FILTER_GRADIENT) {
    shared.outputs[0] = wanted.outputs[0];
    slicing.whole = 2;
  } else if (convolves) {
    shared.inputs[1] = wanted.inputs[1];
    slicing.whole = 1;
  }
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel,
                        PrepareInSlices(shared, slicing, [&](const Views& slice, bool is_first) {
                          return PrepareStaged(window, slice, threads, /*adds=*/!is_first);
                        }));
  return Stage(views, shared, std::move(kernel), threads);
}

}  // namespace apcc::cpu
