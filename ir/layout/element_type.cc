#include "ir/layout/element_type.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "hwy/base.h"

namespace apcc {
namespace {

template <typename T>
T Read(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <typename T>
void Write(T value, void* element) {
  std::memcpy(element, &value, sizeof value);
}

int64_t Saturate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

}  // namespace

int64_t ByteWidth(ElementType type) {
  switch (type) {
    case proto::F64:
    case proto::I64:
    case proto::U64:
      return 8;
    case proto::F32:
    case proto::I32:
    case proto::U32:
      return 4;
    case proto::F16:
    case proto::BF16:
    case proto::I16:
    case proto::U16:
      return 2;
    case proto::I8:
    case proto::U8:
    case proto::BOOL:
      return 1;
    default:
      return 0;
  }
}

bool IsUnsigned(ElementType type) {
  return type == proto::U8 || type == proto::U16 || type == proto::U32 || type == proto::U64;
}

std::string TypeName(ElementType type) {
  return absl::AsciiStrToLower(proto::ElementType_Name(type));
}

std::string TypeName(ElementType type, absl::Span<const int64_t> shape) {
  return absl::StrCat(TypeName(type), "[", absl::StrJoin(shape, ","), "]");
}

int64_t ElementCount(absl::Span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

Shape DenseStrides(absl::Span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d > 1; --d) strides[d - 2] = strides[d - 1] * shape[d - 1];
  return strides;
}

double LoadDouble(ElementType type, const void* element) {
  switch (type) {
    case proto::F32:
      return Read<float>(element);
    case proto::F64:
      return Read<double>(element);
    case proto::F16:
      return hwy::F32FromF16(Read<hwy::float16_t>(element));
    case proto::BF16:
      return hwy::F32FromBF16(Read<hwy::bfloat16_t>(element));
    case proto::U64:
      return static_cast<double>(Read<uint64_t>(element));
    default:
      return static_cast<double>(LoadInt(type, element));
  }
}

int64_t LoadInt(ElementType type, const void* element) {
  if (IsFloat(type)) return Saturate(LoadDouble(type, element));
  switch (type) {
    case proto::I8:
      return Read<int8_t>(element);
    case proto::I16:
      return Read<int16_t>(element);
    case proto::I32:
      return Read<int32_t>(element);
    case proto::U8:
      return Read<uint8_t>(element);
    case proto::U16:
      return Read<uint16_t>(element);
    case proto::U32:
      return Read<uint32_t>(element);
    case proto::BOOL:
      return Read<uint8_t>(element) != 0 ? 1 : 0;
    default:
      return Read<int64_t>(element);
  }
}

void StoreDouble(ElementType type, double value, void* element) {
  switch (type) {
    case proto::F32:
      return Write(static_cast<float>(value), element);
    case proto::F64:
      return Write(value, element);
    case proto::F16:
      return Write(hwy::F16FromF64(value), element);
    case proto::BF16:
      return Write(hwy::BF16FromF64(value), element);
    case proto::BOOL:
      return Write<uint8_t>(value != 0 ? 1 : 0, element);
    default:
      return StoreInt(type, Saturate(value), element);
  }
}

void StoreInt(ElementType type, int64_t value, void* element) {
  if (IsFloat(type)) return StoreDouble(type, static_cast<double>(value), element);
  if (type == proto::BOOL) return Write<uint8_t>(value != 0 ? 1 : 0, element);
  // Little-endian, so the low bytes are the wrapped value.
  std::memcpy(element, &value, ByteWidth(type));
}

}  // namespace apcc
