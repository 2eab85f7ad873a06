#include "compiler/import/onnx_types.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "onnx/onnx_pb.h"
#include "support/errors.h"

namespace apcc {

absl::StatusOr<ElementType> ElementTypeFromOnnx(int64_t data_type) {
  using Tensor = onnx::TensorProto;
  static constexpr std::pair<int, ElementType> kTypes[] = {
      {Tensor::FLOAT, proto::F32},     {Tensor::DOUBLE, proto::F64}, {Tensor::FLOAT16, proto::F16},
      {Tensor::BFLOAT16, proto::BF16}, {Tensor::INT8, proto::I8},    {Tensor::INT16, proto::I16},
      {Tensor::INT32, proto::I32},     {Tensor::INT64, proto::I64},  {Tensor::UINT8, proto::U8},
      {Tensor::UINT16, proto::U16},    {Tensor::UINT32, proto::U32}, {Tensor::UINT64, proto::U64},
      {Tensor::BOOL, proto::BOOL}};
  for (const auto& [number, type] : kTypes) {
    if (number == data_type) return type;
  }
  const auto number = static_cast<int>(data_type);
  if (number != data_type || !Tensor::DataType_IsValid(number) || number == Tensor::UNDEFINED) {
    return Invalid(data_type, " is not an ONNX element type");
  }
  return absl::UnimplementedError(
      absl::StrCat("the element type ", Tensor::DataType_Name(number), " is not supported"));
}

}  // namespace apcc
