#include "ir/dialect/types.h"

#include "absl/log/check.h"
#include "ir/dialect/ops.h"

namespace apcc {
namespace {

mlir::Type ToMlir(mlir::MLIRContext* context, ElementType type) {
  switch (type) {
    case proto::F32:
      return mlir::Float32Type::get(context);
    case proto::F64:
      return mlir::Float64Type::get(context);
    case proto::F16:
      return mlir::Float16Type::get(context);
    case proto::BF16:
      return mlir::BFloat16Type::get(context);
    case proto::BOOL:
      return mlir::IntegerType::get(context, 1);
    default:
      return mlir::IntegerType::get(
          context, 8 * ByteWidth(type),
          IsUnsigned(type) ? mlir::IntegerType::Unsigned : mlir::IntegerType::Signless);
  }
}

}  // namespace

ElementType ElementTypeOf(TensorType type) {
  const mlir::Type element = type.getElementType();
  if (element.isF32()) return proto::F32;
  if (element.isF64()) return proto::F64;
  if (element.isF16()) return proto::F16;
  if (element.isBF16()) return proto::BF16;
  if (element.isInteger(1)) return proto::BOOL;
  const bool is_unsigned = element.isUnsignedInteger();
  if (element.isInteger(64)) return is_unsigned ? proto::U64 : proto::I64;
  if (element.isInteger(32)) return is_unsigned ? proto::U32 : proto::I32;
  if (element.isInteger(16)) return is_unsigned ? proto::U16 : proto::I16;
  if (element.isInteger(8)) return is_unsigned ? proto::U8 : proto::I8;
  return proto::ELEMENT_TYPE_UNSPECIFIED;
}

bool IsTensorType(mlir::Type type) {
  const auto tensor = llvm::dyn_cast<TensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || ByteWidth(ElementTypeOf(tensor)) == 0) return false;
  if (!tensor.getEncoding()) return true;
  const Sharding* sharding = FindSharding(tensor);
  return sharding != nullptr && llvm::equal(sharding->shape(), tensor.getShape());
}

TensorType MakeTensorType(mlir::MLIRContext* context, ElementType element,
                          ArrayRef<int64_t> shape) {
  return TensorType::get(shape, ToMlir(context, element));
}

TensorType WithElementType(TensorType type, ElementType element) {
  return TensorType::get(type.getShape(), ToMlir(type.getContext(), element), type.getEncoding());
}

bool SameTensor(TensorType a, TensorType b) {
  return a.getShape() == b.getShape() && a.getElementType() == b.getElementType();
}

const Sharding* FindSharding(TensorType type) {
  const auto attribute = llvm::dyn_cast_if_present<ShardingAttr>(type.getEncoding());
  return attribute ? &attribute.getSharding() : nullptr;
}

const Sharding& ShardingOf(Value value) {
  const Sharding* sharding = FindSharding(TypeOf(value));
  CHECK(sharding != nullptr) << "a value has no sharding; completion must run first";
  return *sharding;
}

TensorType WithSharding(TensorType type, const Sharding& sharding) {
  return TensorType::get(type.getShape(), type.getElementType(),
                         ShardingAttr::get(type.getContext(), sharding));
}

int64_t LargestShardBytes(Value value) {
  return ShardingOf(value).LargestShardElements() * ByteWidth(ElementTypeOf(value));
}

mlir::Location MakeLocation(mlir::MLIRContext* context, const SourceName& source) {
  mlir::Location location = mlir::UnknownLoc::get(context);
  if (!source.value.empty()) {
    location = mlir::NameLoc::get(mlir::StringAttr::get(context, source.value));
  }
  location = mlir::NameLoc::get(mlir::StringAttr::get(context, source.module), location);
  return mlir::NameLoc::get(mlir::StringAttr::get(context, source.name), location);
}

SourceName SourceNameOf(mlir::Location location) {
  SourceName source;
  auto level = llvm::dyn_cast<mlir::NameLoc>(location);
  // Searching sets up a walker, which costs more than all the rest.
  if (!level) level = location->findInstanceOf<mlir::NameLoc>();
  for (std::string* part : {&source.name, &source.module, &source.value}) {
    if (!level) break;
    *part = level.getName().str();
    level = llvm::dyn_cast<mlir::NameLoc>(level.getChildLoc());
  }
  return source;
}

}  // namespace apcc
