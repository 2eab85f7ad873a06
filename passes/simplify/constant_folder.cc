#include "passes/simplify/constant_folder.h"

#include <bit>

#include "ir/dialect/evaluation_work.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

constexpr int64_t kLargestConstant = 1024;
constexpr int64_t kLargestFollowed = int64_t{1} << 16;

// Past this much work in all, only the smallest computations are folded.
constexpr double kMostWork = 1 << 26;
constexpr double kFreeWork = 4096;

int64_t CountOf(Value value) { return TypeOf(value).getNumElements(); }

// A reduction of nothing must fold, since its kernel would have no loops.
bool IsFromNothing(Computation op) { return CountOf(op->getOperand(0)) == 0; }

bool IsUniform(const HostTensor& tensor) {
  auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  return llvm::all_equal(tensor.ints) && llvm::all_equal(llvm::map_range(tensor.floats, bits));
}

absl::StatusOr<HostTensor> Evaluate(Computation op, ArrayRef<HostTensor> operands) {
  return op.evaluate(llvm::to_vector_of<const HostTensor*>(llvm::make_pointer_range(operands)));
}

// The one value of a result that is computed from splats alone, whatever its size.
std::optional<HostTensor> FoldSplats(Computation op) {
  if (IsView(op) || llvm::isa<GatherOp>(op)) return SplatValue(op->getOperand(0));
  // Transformers numbers packed documents by a running sum, which is of zeros if there is only one.
  if (llvm::isa<ScanOp>(op) && !IsFloat(ElementTypeOf(op->getResult(0))) &&
      IsSplatOf(op->getOperand(0), 0)) {
    return SplatValue(op->getOperand(0));
  }
  if (!llvm::isa<MapOp>(op)) return std::nullopt;
  SmallVector<HostTensor, 3> scalars;
  for (Value operand : op->getOperands()) {
    std::optional<HostTensor> splat = SplatValue(operand);
    if (!splat) return std::nullopt;
    scalars.push_back(*std::move(splat));
  }
  return *Evaluate(op, scalars);
}

}  // namespace

bool ConstantFolder::IsKnown(Value value) const {
  return CountOf(value) == 0 || known_.contains(value) ||
         (llvm::isa<ConstantOp, IotaOp>(value.getDefiningOp()) &&
          CountOf(value) <= kLargestFollowed);
}

HostTensor ConstantFolder::ValueOf(Value value) const {
  if (CountOf(value) == 0) return HostTensor::Zeros(ElementTypeOf(value), ShapeOf(value));
  if (known_.contains(value)) return *known_.at(value);
  return *value.getDefiningOp<Computation>().evaluate({});
}

std::optional<int64_t> ConstantFolder::IndexOutside(GatherOp gather) const {
  if (!IsKnown(gather.getIndices())) return std::nullopt;
  const HostTensor indices = ValueOf(gather.getIndices());
  for (int64_t index : indices.ints) {
    if (index < 0 || index >= ShapeOf(gather.getTable())[gather.getAxis()]) return index;
  }
  return std::nullopt;
}

const HostTensor* ConstantFolder::Compute(Computation op) {
  OpSignature key = KernelSignatureOf(op);
  for (Value operand : op->getOperands()) key.push_back(known_.lookup(operand));
  if (const auto found = computed_.find(key); found != computed_.end()) return &found->second;

  if (const double work = WorkToEvaluate(op); work > kFreeWork && !IsFromNothing(op)) {
    if (work_ + work > kMostWork) return nullptr;
    work_ += work;
  }
  SmallVector<HostTensor, 3> operands;
  for (Value operand : op->getOperands()) operands.push_back(ValueOf(operand));
  const absl::StatusOr<HostTensor> value = Evaluate(op, operands);
  if (!value.ok()) return nullptr;
  // Rounding after each op gives what the device would have computed.
  return &(computed_[key] = HostTensor::FromBytes(value->type, value->shape, value->ToBytes()));
}

Value ConstantFolder::Fold(Builder& builder, Computation op) {
  if (op->getNumOperands() == 0) return nullptr;
  Value result = op->getResult(0);
  if (CountOf(result) == 0) return builder.SplatLike(result, 0);
  if (const std::optional<HostTensor> splat = FoldSplats(op)) {
    return builder.Constant(TypeOf(result), *splat);
  }
  if (!llvm::all_of(op->getOperands(), [&](Value operand) { return IsKnown(operand); }) ||
      (CountOf(result) > kLargestFollowed && !IsFromNothing(op))) {
    return nullptr;
  }
  const HostTensor* value = Compute(op);
  if (value == nullptr) return nullptr;
  // A broadcast is better kept, so that its users see what repeats.
  if (IsUniform(*value) || (CountOf(result) <= kLargestConstant && !llvm::isa<BroadcastOp>(op))) {
    return builder.Constant(TypeOf(result), *value);
  }
  known_[result] = value;
  return nullptr;
}

}  // namespace apcc
