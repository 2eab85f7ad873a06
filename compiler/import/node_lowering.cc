#include "compiler/import/node_lowering.h"

#include "compiler/import/budgets.h"

namespace apcc {

absl::StatusOr<HostTensor> NodeLowering::Known(size_t index, std::string_view what) const {
  absl::StatusOr<HostTensor> values = EvaluateWithin(kKnownValues, input(index));
  if (values.ok()) return values;
  return Invalid("the input '", what, "' must be a constant, but ", values.status().message());
}

absl::StatusOr<HostTensor> NodeLowering::KnownScalar(size_t index, std::string_view what) const {
  if (TypeOf(input(index)).getNumElements() != 1) {
    return Invalid("the input '", what, "' must be a single value");
  }
  return Known(index, what);
}

absl::StatusOr<int64_t> NodeLowering::KnownInt(size_t index, std::string_view what) const {
  ABSL_ASSIGN_OR_RETURN(const HostTensor value, KnownScalar(index, what));
  return value.ints.front();
}

absl::StatusOr<Dims> NodeLowering::KnownInts(size_t index, std::string_view what) const {
  if (!input(index)) return Dims();
  if (RankOf(input(index)) > 1) return Invalid("the input '", what, "' must be a vector");
  constexpr int64_t kMaxValues = 1 << 16;
  if (TypeOf(input(index)).getNumElements() > kMaxValues) {
    return Invalid("the input '", what, "' has more than the limit of ", kMaxValues, " values");
  }
  ABSL_ASSIGN_OR_RETURN(const HostTensor values, Known(index, what));
  return Dims(values.ints.begin(), values.ints.end());
}

absl::StatusOr<std::optional<Dims>> NodeLowering::IntsOrAttribute(size_t index,
                                                                  std::string_view what) {
  if (input(index)) return KnownInts(index, what);
  if (!attributes.Has(what)) return std::nullopt;
  const std::vector<int64_t> values = attributes.Ints(what);
  return Dims(values.begin(), values.end());
}

Lowered NodeLowering::Scalar(size_t index, std::string_view what) const {
  if (TypeOf(input(index)).getNumElements() != 1) {
    return Invalid("the input '", what, "' must be a single value");
  }
  return b.Reshape(input(index), Dims());
}

absl::StatusOr<int64_t> NodeLowering::AxisAttribute(int64_t absent) {
  return ResolveAxis(attributes.Int("axis", absent), RankOf(input(0)));
}

Lowered AlongSoftmaxAxis(NodeLowering& node,
                         llvm::function_ref<Value(Value x, int64_t axis)> function) {
  Value x = node.input(0);
  const bool merges = node.opset < 13;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(merges ? 1 : -1));
  if (!merges) return function(x, axis);
  Dims rows(ShapeOf(x).take_front(axis));
  rows.push_back(ElementCount(ShapeOf(x).drop_front(axis)));
  return node.b.Reshape(function(node.b.Reshape(x, rows), axis), ShapeOf(x));
}

}  // namespace apcc
