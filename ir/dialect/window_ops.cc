// Convolutions and pools.
#include "absl/log/check.h"
#include "ir/dialect/op_support.h"

namespace apcc {
namespace {

// The tensors of WindowKind in proto/scalar.proto.
enum class Role : uint8_t { kImage, kFilter, kWindows, kTaps };

// Of each operand, then of the result.
SmallVector<Role, 3> RolesOf(proto::WindowKind kind) {
  using enum Role;
  switch (kind) {
    case proto::CONVOLVE:
      return {kImage, kFilter, kWindows};
    case proto::CONVOLVE_IMAGE_GRADIENT:
      return {kWindows, kFilter, kImage};
    case proto::CONVOLVE_FILTER_GRADIENT:
      return {kImage, kWindows, kFilter};
    case proto::SUM_POOL_GRADIENT:
      return {kWindows, kImage};
    case proto::MAX_POOL_TAP:
      return {kImage, kTaps};
    case proto::MAX_POOL_GRADIENT:
      return {kWindows, kTaps, kImage};
    default:
      return {kImage, kWindows};
  }
}

// The factors that come before the spatial ones. A pool has the first two: its channels are groups.
enum Leading : uint8_t { kBatch, kGroups, kIn, kOut };
using LeadingSizes = std::array<int64_t, 4>;

SmallVector<Leading, 3> LeadingFactors(proto::WindowKind kind, Role role) {
  if (!IsConvolution(kind)) return {kBatch, kGroups};
  if (role == Role::kFilter) return {kGroups, kOut, kIn};
  return {kBatch, kGroups, role == Role::kImage ? kIn : kOut};
}

int64_t Extent(const WindowAxis& axis, Role role) {
  if (role == Role::kFilter) return axis.size;
  return role == Role::kImage ? axis.image : axis.windows;
}

LeadingSizes SizesOf(proto::WindowKind kind, mlir::ValueRange inputs) {
  LeadingSizes sizes = {1, 1, 1, 1};
  for (auto [role, input] : llvm::zip(RolesOf(kind), inputs)) {
    for (auto [factor, size] : llvm::zip(LeadingFactors(kind, role), ShapeOf(input))) {
      sizes[factor] = size;
    }
  }
  return sizes;
}

SmallVector<int64_t> ShapeFor(proto::WindowKind kind, Role role, const LeadingSizes& sizes,
                              ArrayRef<WindowAxis> axes) {
  SmallVector<int64_t> shape;
  for (Leading factor : LeadingFactors(kind, role)) shape.push_back(sizes[factor]);
  for (const WindowAxis& axis : axes) shape.push_back(Extent(axis, role));
  return shape;
}

// A row-major place in the spatial dimensions of each role.
struct Place {
  int64_t image = 0;
  int64_t window = 0;
  int64_t tap = 0;
};

// Every tap that is not padding. Those of one window ascend.
std::vector<Place> ListTaps(ArrayRef<WindowAxis> axes) {
  std::vector<Place> places = {{}};
  for (const WindowAxis& axis : axes) {
    std::vector<Place> finer;
    for (const Place& outer : places) {
      for (int64_t i = 0; i < axis.windows * axis.size; ++i) {
        const int64_t window = i / axis.size;
        const int64_t tap = i % axis.size;
        const int64_t at = axis.At(window, tap);
        if (at < 0 || at >= axis.image) continue;
        finer.push_back({outer.image * axis.image + at, outer.window * axis.windows + window,
                         outer.tap * axis.size + tap});
      }
    }
    places = std::move(finer);
  }
  return places;
}

// Calls `visit` with the element of the image, the windows and the filter that each tap joins.
void ForEachTap(WindowOp op, llvm::function_ref<void(const Place&)> visit) {
  const SmallVector<WindowAxis> axes = op.getAxes();
  const std::vector<Place> taps = ListTaps(axes);
  const auto [batch, groups, in, out] = SizesOf(op.getKind(), op.getInputs());
  const int64_t image = ElementCount(op.getImage());
  const int64_t windows = ElementCount(op.getWindows());
  const int64_t size = ElementCount(op.getSize());
  for (int64_t lane = 0; lane < batch * groups; ++lane) {
    for (int64_t pair = 0; pair < out * in; ++pair) {
      const int64_t filter = IsConvolution(op.getKind()) ? lane % groups * out * in + pair : 0;
      for (const Place& tap : taps) {
        visit({(lane * in + pair % in) * image + tap.image,
               (lane * out + pair / in) * windows + tap.window, filter * size + tap.tap});
      }
    }
  }
}

int64_t ElementOf(const Place& place, Role role) {
  if (role == Role::kFilter) return place.tap;
  return role == Role::kImage ? place.image : place.window;
}

HostTensor FindMaxima(WindowOp op, const HostTensor& image) {
  HostTensor taps = HostTensor::Zeros(proto::I32, ShapeOf(op));
  llvm::fill(taps.ints, -1);
  std::vector<int64_t> best(taps.size());
  ForEachTap(op, [&](const Place& at) {
    if (taps.ints[at.window] >= 0 && !IsLarger(image, at.image, image, best[at.window])) return;
    taps.ints[at.window] = at.tap;
    best[at.window] = at.image;
  });
  return taps;
}

}  // namespace

Value Builder::Window(proto::WindowKind kind, ArrayRef<Value> inputs, ArrayRef<WindowAxis> axes) {
  auto each = [&](int64_t WindowAxis::* field) {
    return ops_.getDenseI64ArrayAttr(
        llvm::map_to_vector(axes, [&](const WindowAxis& axis) { return axis.*field; }));
  };
  const Role role = RolesOf(kind).back();
  const TensorType type = Type(role == Role::kTaps ? proto::I32 : ElementTypeOf(inputs.front()),
                               ShapeFor(kind, role, SizesOf(kind, inputs), axes));
  return InferLayout(Create<WindowOp>(
      type, ops_.getI32IntegerAttr(kind), inputs, each(&WindowAxis::image),
      each(&WindowAxis::windows), each(&WindowAxis::size), each(&WindowAxis::stride),
      each(&WindowAxis::dilation), each(&WindowAxis::pad), nullptr));
}

SmallVector<WindowAxis> WindowOp::getAxes() {
  SmallVector<WindowAxis> axes;
  for (auto [image, windows, size, stride, dilation, pad] :
       llvm::zip(getImage(), getWindows(), getSize(), getStride(), getDilation(), getPad())) {
    axes.push_back({image, windows, size, stride, dilation, pad});
  }
  return axes;
}

bool WindowOp::hasHalo(int64_t axis) {
  return llvm::is_contained(getHalos().value_or(ArrayRef<int64_t>()), axis);
}

llvm::MutableArrayRef<mlir::OpOperand> WindowOp::getOppositeOperands() {
  return (*this)->getOpOperands().take_front(getKind() == proto::MAX_POOL_GRADIENT ? 2 : 1);
}

mlir::LogicalResult WindowOp::verify() {
  const SmallVector<WindowAxis> axes = getAxes();
  const SmallVector<Role, 3> roles = RolesOf(getKind());
  auto is_sound = [](const WindowAxis& a) { return a.size > 0 && a.stride > 0 && a.dilation > 0; };
  if (getKind() == proto::WINDOW_KIND_UNSPECIFIED || roles.size() != getNumOperands() + 1 ||
      axes.empty() || !llvm::all_of(axes, is_sound)) {
    return emitOpError("needs the operands of its kind, and windows that advance");
  }
  const LeadingSizes sizes = SizesOf(getKind(), getInputs());
  const ElementType element = ElementTypeOf(getOperand(0));
  if (IsConvolution(getKind()) && !IsFloat(element)) return emitOpError("convolves only floats");
  for (auto [i, role] : llvm::enumerate(roles)) {
    Value value = i < getNumOperands() ? getOperand(i) : getResult();
    SmallVector<int64_t> shape = ShapeFor(getKind(), role, sizes, axes);
    const bool may_have_halos = i < getOppositeOperands().size() && RankOf(value) == shape.size();
    for (int64_t a = 0; may_have_halos && a < std::ssize(axes); ++a) {
      const size_t d = shape.size() - axes.size() + a;
      if (hasHalo(a)) shape[d] = ShapeOf(value)[d];
    }
    if (ShapeOf(value) != ArrayRef(shape) ||
        ElementTypeOf(value) != (role == Role::kTaps ? proto::I32 : element)) {
      return emitOpError("has a tensor that does not suit its windows");
    }
  }
  return mlir::success();
}

FactorRule WindowOp::getFactorRule() {
  const SmallVector<Role, 3> roles = RolesOf(getKind());
  const LeadingSizes sizes = SizesOf(getKind(), getInputs());
  FactorRule rule;
  for (int factor = 0; factor < (IsConvolution(getKind()) ? 4 : 2); ++factor) {
    const bool kept = llvm::is_contained(LeadingFactors(getKind(), roles.back()), factor);
    rule.AddFactor(sizes[factor], kept ? FactorKind::kParallel : FactorKind::kSum);
  }
  for (Role role : roles) {
    TensorFactors& tensor = rule.operands.emplace_back();
    for (Leading factor : LeadingFactors(getKind(), role)) tensor.push_back({factor});
  }
  for (const WindowAxis& axis : getAxes()) {
    const int image = rule.AddFactor(axis.image, FactorKind::kWindow);
    const int windows = rule.AddFactor(
        axis.windows, roles.back() == Role::kFilter ? FactorKind::kSum : FactorKind::kWindow);
    rule.windows.emplace_back(image, windows);
    for (auto [role, tensor] : llvm::zip(roles, rule.operands)) {
      tensor.push_back({role == Role::kFilter ? rule.AddFactor(axis.size, FactorKind::kWhole)
                                              : (role == Role::kImage ? image : windows)});
    }
  }
  rule.result = std::move(rule.operands.back());
  rule.operands.pop_back();
  return rule;
}

HostResult WindowOp::evaluate(HostInputs inputs) {
  const proto::WindowKind kind = getKind();
  if (kind == proto::MAX_POOL_TAP) return FindMaxima(*this, *inputs[0]);
  const SmallVector<Role, 3> roles = RolesOf(kind);
  HostTensor result = kind == proto::MAX_POOL ? LowestLike(*this) : ZerosLike(*this);
  ForEachTap(*this, [&](const Place& at) {
    const int64_t target = ElementOf(at, roles.back());
    const int64_t source = ElementOf(at, roles.front());
    if (IsConvolution(kind)) {
      result.floats[target] +=
          inputs[0]->floats[source] * inputs[1]->floats[ElementOf(at, roles[1])];
    } else if (kind == proto::MAX_POOL) {
      Maximize(result, target, *inputs[0], source);
    } else if (kind != proto::MAX_POOL_GRADIENT || inputs[1]->ints[source] == at.tap) {
      Accumulate(result, target, *inputs[0], source);
    }
  });
  return result;
}

Value WindowOp::differentiate(Builder& builder, Value gradient, unsigned operand) {
  const SmallVector<WindowAxis> axes = getAxes();
  if (getKind() == proto::MAX_POOL) {
    Value taps = builder.Window(proto::MAX_POOL_TAP, getOperand(0), axes);
    return builder.Window(proto::MAX_POOL_GRADIENT, {gradient, taps}, axes);
  }
  CHECK(getKind() != proto::MAX_POOL_GRADIENT) << "a gradient is never differentiated";
  if (!IsConvolution(getKind())) {
    const bool forward = getKind() == proto::SUM_POOL;
    return builder.Window(forward ? proto::SUM_POOL_GRADIENT : proto::SUM_POOL, gradient, axes);
  }
  // The three convolutions are the three derivatives of one form that is linear in each tensor.
  const SmallVector<Role, 3> roles = RolesOf(getKind());
  auto tensor = [&](Role role) {
    return role == roles.back() ? gradient : getOperand(role == roles.front() ? 0 : 1);
  };
  for (proto::WindowKind kind :
       {proto::CONVOLVE, proto::CONVOLVE_IMAGE_GRADIENT, proto::CONVOLVE_FILTER_GRADIENT}) {
    const SmallVector<Role, 3> wanted = RolesOf(kind);
    if (wanted.back() == roles[operand]) {
      return builder.Window(kind, {tensor(wanted[0]), tensor(wanted[1])}, axes);
    }
  }
  return nullptr;
}

double WindowOp::getMatmulFlops() {
  if (!IsConvolution(getKind())) return 0;
  FactorRule rule = getFactorRule();
  for (const auto& [image, windows] : rule.windows) rule.sizes[image] = 1;
  return FlopsOverFactors(rule);
}

double WindowOp::getOtherFlops() {
  if (IsConvolution(getKind())) return 0;
  if (getKind() == proto::MAX_POOL_GRADIENT) return FloatsIn(getOperand(0));
  Value windows = getKind() == proto::SUM_POOL_GRADIENT ? getOperand(0) : getResult();
  auto taps = static_cast<double>(TypeOf(windows).getNumElements());
  for (int64_t size : getSize()) taps *= static_cast<double>(size);
  return taps;
}

}  // namespace apcc
