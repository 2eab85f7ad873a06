// What the files that define op families share.
#ifndef APCC_IR_DIALECT_OP_SUPPORT_H_
#define APCC_IR_DIALECT_OP_SUPPORT_H_

#include <cmath>

#include "ir/dialect/builder.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace apcc {

using HostInputs = ArrayRef<const HostTensor*>;
using HostResult = absl::StatusOr<HostTensor>;

inline mlir::LogicalResult Require(Operation* op, bool condition, const char* demand) {
  return condition ? mlir::success() : op->emitOpError(demand);
}

inline bool IsDim(int64_t dim, int64_t rank) { return 0 <= dim && dim < rank; }

inline bool AreAscendingDims(ArrayRef<int64_t> dims, int64_t rank) {
  return std::ranges::adjacent_find(dims, std::greater_equal()) == dims.end() &&
         (dims.empty() || (dims.front() >= 0 && dims.back() < rank));
}

// Whether `value` has the element type of `like`, and `shape`.
inline bool HasShape(Value value, Value like, ArrayRef<int64_t> shape) {
  return ShapeOf(value) == shape && ElementTypeOf(value) == ElementTypeOf(like);
}

inline HostTensor ZerosLike(Value value) {
  return HostTensor::Zeros(ElementTypeOf(value), ShapeOf(value));
}

// Brings an integer into the range of `type`.
inline int64_t Wrap(ElementType type, int64_t value) {
  int64_t element = 0;
  StoreInt(type, value, &element);
  return LoadInt(type, &element);
}

inline __int128 Widen(ElementType type, int64_t value) {
  if (IsUnsigned(type)) return static_cast<uint64_t>(value);
  return value;
}

// target[i] += source[j]
inline void Accumulate(HostTensor& target, int64_t i, const HostTensor& source, int64_t j) {
  if (IsFloat(target.type)) {
    target.floats[i] += source.floats[j];
  } else {
    target.ints[i] = Wrap(
        target.type, static_cast<int64_t>(static_cast<__int128>(target.ints[i]) + source.ints[j]));
  }
}

// `tensor` with `dims` moved to the end, so that each reduction over them is one row.
inline HostTensor WithDimsLast(const HostTensor& tensor, ArrayRef<int64_t> dims) {
  SmallVector<int64_t> order = OtherDims(std::ssize(tensor.shape), dims);
  llvm::append_range(order, dims);
  return tensor.Transposed(order);
}

inline SmallVector<int64_t> InverseOrder(ArrayRef<int64_t> order) {
  SmallVector<int64_t> inverse(order.size());
  for (size_t d = 0; d < order.size(); ++d) inverse[order[d]] = static_cast<int64_t>(d);
  return inverse;
}

inline HostTensor LowestLike(Value value) {
  return HostTensor::Lowest(ElementTypeOf(value), ShapeOf(value));
}

// a[i] > b[j], where NaN is larger than any number.
inline bool IsLarger(const HostTensor& a, int64_t i, const HostTensor& b, int64_t j) {
  if (!IsFloat(a.type)) return Widen(a.type, a.ints[i]) > Widen(b.type, b.ints[j]);
  return a.floats[i] > b.floats[j] || (std::isnan(a.floats[i]) && !std::isnan(b.floats[j]));
}

// target[i] = max(target[i], source[j])
inline void Maximize(HostTensor& target, int64_t i, const HostTensor& source, int64_t j) {
  if (IsLarger(source, j, target, i)) target.CopyElement(i, source, j);
}

// What an op evaluates to that only stands for ops which the oracle evaluates.
inline absl::Status NotEvaluated() {
  return absl::UnimplementedError("only the form that a model spells out can be evaluated");
}

// Twice the product of the factors' sizes.
inline double FlopsOverFactors(const FactorRule& rule) {
  double flops = 2;
  for (int64_t size : rule.sizes) flops *= static_cast<double>(size);
  return flops;
}

inline double FloatsIn(Value value) {
  return IsFloat(ElementTypeOf(value)) ? static_cast<double>(TypeOf(value).getNumElements()) : 0;
}

// The rule of an op that removes `dims`, which are of `kind`.
inline FactorRule ReductionRule(ArrayRef<int64_t> shape, ArrayRef<int64_t> dims, FactorKind kind) {
  FactorRule rule = FactorRule::Elementwise(shape, 1);
  for (int64_t d : llvm::reverse(dims)) {
    rule.kinds[d] = kind;
    rule.result.erase(rule.result.begin() + d);
  }
  return rule;
}

}  // namespace apcc

#endif  // APCC_IR_DIALECT_OP_SUPPORT_H_
