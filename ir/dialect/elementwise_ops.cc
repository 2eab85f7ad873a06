// Constant, iota, map and sum.
#include <algorithm>
#include <numeric>

#include "ir/dialect/op_support.h"
#include "ir/dialect/scalar_functions.h"

namespace apcc {
namespace {

HostTensor Unpack(mlir::DenseElementsAttr values, ArrayRef<int64_t> shape) {
  const ElementType type = ElementTypeOf(llvm::cast<TensorType>(values.getType()));
  if (type != proto::BOOL) {
    return HostTensor::FromBytes(type, shape,
                                 {values.getRawData().data(), values.getRawData().size()});
  }
  HostTensor tensor = HostTensor::Zeros(type, shape);
  std::copy_n(values.value_begin<bool>(), tensor.size(), tensor.ints.begin());
  return tensor;
}

// Floats keep their full precision, whatever their type.
void ConvertElement(const HostTensor& from, int64_t i, HostTensor& to) {
  int64_t element = 0;
  if (IsFloat(to.type)) {
    to.floats[i] =
        IsFloat(from.type) ? from.floats[i] : static_cast<double>(Widen(from.type, from.ints[i]));
  } else if (IsFloat(from.type)) {
    StoreDouble(to.type, from.floats[i], &element);
    to.ints[i] = LoadInt(to.type, &element);
  } else {
    to.ints[i] = Wrap(to.type, from.ints[i]);
  }
}

bool TypesSuit(Signature signature, ArrayRef<ElementType> inputs, ElementType result) {
  const ElementType last = inputs.back();
  if (signature == Signature::kConvert) return true;
  if (signature == Signature::kSelect) {
    return inputs[0] == proto::BOOL && inputs[1] == last && result == last;
  }
  if (!llvm::all_equal(inputs)) return false;
  if (signature == Signature::kCompare) return result == proto::BOOL;
  if (signature == Signature::kFloat && !IsFloat(last)) return false;
  if (signature == Signature::kInteger && IsFloat(last)) return false;
  return result == last && (signature == Signature::kLogical) == (last == proto::BOOL);
}

}  // namespace

HostTensor ValuesOf(ConstantOp constant) {
  return Unpack(llvm::cast<mlir::DenseElementsAttr>(constant.getValue()), ShapeOf(constant));
}

std::optional<HostTensor> SplatValue(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !constant.getValue().isSplat()) return std::nullopt;
  return Unpack(llvm::cast<mlir::DenseElementsAttr>(constant.getValue()), {});
}

bool IsSplatOf(Value value, double number) {
  const std::optional<HostTensor> splat = SplatValue(value);
  return splat && splat->AsDouble(0) == number;
}

mlir::LogicalResult ConstantOp::verify() {
  const auto type = llvm::dyn_cast<TensorType>(getValue().getType());
  return Require(
      *this, llvm::isa<mlir::DenseElementsAttr>(getValue()) && type && SameTensor(type, getType()),
      "needs dense values of its own type");
}
FactorRule ConstantOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 0); }
HostResult ConstantOp::evaluate(HostInputs) { return ValuesOf(*this); }
Value ConstantOp::differentiate(Builder&, Value, unsigned) { return nullptr; }

mlir::LogicalResult IotaOp::verify() {
  return Require(*this, RankOf(*this) == 1 && ElementTypeOf(getType()) != proto::BOOL,
                 "must be a vector of numbers");
}
FactorRule IotaOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 0); }
HostResult IotaOp::evaluate(HostInputs) {
  HostTensor indices = HostTensor::Zeros(proto::I64, ShapeOf(*this));
  std::iota(indices.ints.begin(), indices.ints.end(), 0);
  HostTensor result = ZerosLike(*this);
  for (int64_t i = 0; i < result.size(); ++i) ConvertElement(indices, i, result);
  return result;
}
Value IotaOp::differentiate(Builder&, Value, unsigned) { return nullptr; }

mlir::LogicalResult MapOp::verify() {
  const ScalarFunctionInfo info = Describe(getFunction());
  if (info.arity == 0 || info.arity != getInputs().size()) {
    return emitOpError("has the wrong number of operands");
  }
  SmallVector<ElementType> types;
  for (Value input : getInputs()) {
    if (ShapeOf(input) != ShapeOf(*this)) return emitOpError("needs operands of its own shape");
    types.push_back(ElementTypeOf(input));
  }
  return Require(*this, TypesSuit(info.signature, types, ElementTypeOf(getType())),
                 "has element types that do not suit its function");
}
bool MapOp::passesPartialSums() { return (*this)->hasAttr(kReduceLaterAttr); }

double MapOp::getOtherFlops() {
  const bool only_moves = getFunction() == proto::CONVERT || getFunction() == proto::SELECT;
  return only_moves ? 0 : FloatsIn(getOperand(0));
}

FactorRule MapOp::getFactorRule() {
  return FactorRule::Elementwise(ShapeOf(*this), getNumOperands());
}
HostResult MapOp::evaluate(HostInputs inputs) {
  const ScalarFunctionInfo info = Describe(getFunction());
  const HostTensor& a = *inputs.front();
  const HostTensor& b = *inputs.back();
  // Takes its shape from the inputs, so that splats can be evaluated as scalars.
  HostTensor result = HostTensor::Zeros(ElementTypeOf(getType()), a.shape);
  const bool is_arithmetic =
      info.signature != Signature::kConvert && info.signature != Signature::kSelect;
  if (is_arithmetic && IsFloat(a.type) && IsFloat(result.type)) {
    std::ranges::transform(a.floats, b.floats, result.floats.begin(), info.on_floats);
    return result;
  }
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    if (info.signature == Signature::kConvert) {
      ConvertElement(a, i, result);
    } else if (info.signature == Signature::kSelect) {
      result.CopyElement(i, a.ints[i] != 0 ? *inputs[1] : b, i);
    } else if (!IsFloat(a.type)) {
      const __int128 wide = info.on_ints(Widen(a.type, a.ints[i]), Widen(a.type, b.ints[i]));
      result.ints[i] = Wrap(result.type, static_cast<int64_t>(wide));
    } else {
      result.ints[i] = static_cast<int64_t>(info.on_floats(a.floats[i], b.floats[i]));
    }
  }
  return result;
}
Value MapOp::differentiate(Builder& builder, Value gradient, unsigned operand) {
  const auto derivative = Describe(getFunction()).differentiate;
  if (derivative == nullptr) return nullptr;
  return derivative({builder, SmallVector<Value>(getInputs()), *this, gradient, operand});
}

mlir::LogicalResult SumOp::verify() {
  auto suits = [&](Value input) { return SameTensor(TypeOf(input), getType()); };
  return Require(*this, !getInputs().empty() && llvm::all_of(getInputs(), suits),
                 "needs operands of its own type");
}
FactorRule SumOp::getFactorRule() {
  return FactorRule::Elementwise(ShapeOf(*this), getNumOperands());
}
HostResult SumOp::evaluate(HostInputs inputs) {
  HostTensor result = ZerosLike(*this);
  for (const HostTensor* input : inputs) {
    for (int64_t i = 0, count = result.size(); i < count; ++i) Accumulate(result, i, *input, i);
  }
  return result;
}
Value SumOp::differentiate(Builder&, Value gradient, unsigned) { return gradient; }
Value SumOp::decompose(Builder& builder) {
  Value total = getInputs().front();
  for (Value term : getInputs().drop_front()) total = builder.Add(total, term);
  return total;
}

}  // namespace apcc
