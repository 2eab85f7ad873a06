#include "api/dl_tensors.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "support/errors.h"

namespace apcc::api {
namespace {

constexpr std::array kTypes = {proto::F32, proto::F64, proto::F16, proto::BF16, proto::I8,
                               proto::I16, proto::I32, proto::I64, proto::U8,   proto::U16,
                               proto::U32, proto::U64, proto::BOOL};

// What is known of a DLTensor once it has been checked.
struct Array {
  runtime::TensorSpec spec;
  char* first = nullptr;
  bool is_dense = true;
  bool is_on_gpu = false;
};

absl::StatusOr<Array> Describe(const DLTensor& tensor) {
  Array array{.is_on_gpu = tensor.device.device_type == kDLCUDA};
  ABSL_ASSIGN_OR_RETURN(array.spec.type, ToElementType(tensor.dtype));
  if (!array.is_on_gpu && tensor.device.device_type != kDLCPU &&
      tensor.device.device_type != kDLCUDAHost) {
    return absl::UnimplementedError("it is neither on the host nor on a CUDA device");
  }
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    return Invalid("it has no shape");
  }
  array.spec.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  int64_t bytes = ByteWidth(array.spec.type);
  for (int64_t d = tensor.ndim, stride = 1; d-- > 0; stride *= tensor.shape[d]) {
    if (tensor.shape[d] < 0 || __builtin_mul_overflow(bytes, tensor.shape[d], &bytes)) {
      return Invalid("a size of it is negative or too large");
    }
    if (tensor.strides != nullptr && tensor.shape[d] > 1 && tensor.strides[d] != stride) {
      array.is_dense = false;
    }
  }
  if (bytes == 0) return Array{.spec = array.spec};
  if (tensor.data == nullptr) return Invalid("its data is null");
  array.first = static_cast<char*>(tensor.data) + tensor.byte_offset;
  return array;
}

void AppendElements(const DLTensor& tensor, const char* first, int dim, std::string& dense) {
  const int64_t width = tensor.dtype.bits / 8;
  if (dim == tensor.ndim) {
    dense.append(first, width);
    return;
  }
  for (int64_t i = 0; i < tensor.shape[dim]; ++i) {
    AppendElements(tensor, first + i * tensor.strides[dim] * width, dim + 1, dense);
  }
}

}  // namespace

DLDataType ToDataType(ElementType type) {
  DLDataTypeCode code = IsUnsigned(type) ? kDLUInt : kDLInt;
  if (IsFloat(type)) code = type == proto::BF16 ? kDLBfloat : kDLFloat;
  if (type == proto::BOOL) code = kDLBool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ByteWidth(type)), 1};
}

absl::StatusOr<ElementType> ToElementType(DLDataType type) {
  for (const ElementType each : kTypes) {
    const DLDataType known = ToDataType(each);
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return each;
  }
  return absl::UnimplementedError(absl::StrCat("apcc has no type of DLPack's code ", type.code,
                                               " with ", type.bits, " bits and ", type.lanes,
                                               " lanes"));
}

Tensor ToTensor(runtime::Tensor tensor) {
  return {
      ToDataType(tensor.type), {tensor.shape.begin(), tensor.shape.end()}, std::move(tensor.bytes)};
}

absl::StatusOr<runtime::TensorView> CallersMemory::Read(const DLTensor& tensor, std::string& copy) {
  ABSL_ASSIGN_OR_RETURN(const Array array, Describe(tensor));
  runtime::TensorView view{array.spec.type, array.spec.shape,
                           std::string_view(array.first, array.spec.bytes())};
  if (array.is_dense && !array.is_on_gpu) return view;
  copy.clear();
  if (!array.is_on_gpu) {
    AppendElements(tensor, array.first, 0, copy);
  } else if (array.is_dense) {
    copy.resize(view.bytes.size());
    ABSL_ASSIGN_OR_RETURN(const cuda::CallersGpu* gpu, Gpu(tensor.device.device_id));
    ABSL_RETURN_IF_ERROR(gpu->Read(array.first, absl::MakeSpan(copy)));
  } else {
    return absl::UnimplementedError("on a GPU it must be dense and row-major");
  }
  view.bytes = copy;
  return view;
}

absl::Status CallersMemory::Write(const runtime::TensorView& values, const DLTensor& destination) {
  ABSL_ASSIGN_OR_RETURN(const Array array, Describe(destination));
  if (array.spec.type != values.type || array.spec.shape != values.shape || !array.is_dense) {
    return Invalid("it needs a dense ", TypeName(values.type, values.shape), ", not ",
                   array.is_dense ? "" : "a strided ", TypeName(array.spec.type, array.spec.shape));
  }
  if (!array.is_on_gpu) {
    std::ranges::copy(values.bytes, array.first);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const cuda::CallersGpu* gpu, Gpu(destination.device.device_id));
  return gpu->Write(array.first, values.bytes);
}

absl::StatusOr<cuda::CallersGpu*> CallersMemory::Gpu(int device) {
  std::unique_ptr<cuda::CallersGpu>& gpu = gpus_[device];
  if (gpu == nullptr) {
    ABSL_ASSIGN_OR_RETURN(gpu, cuda::CallersGpu::Open(device, stream_));
  }
  return gpu.get();
}

}  // namespace apcc::api
