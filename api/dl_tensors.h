// Between DLPack's tensors and the runtime's.
#ifndef APCC_API_DL_TENSORS_H_
#define APCC_API_DL_TENSORS_H_

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "apcc/tensor.h"
#include "runtime/cuda/callers_gpu.h"
#include "runtime/tensor.h"

namespace apcc::api {

DLDataType ToDataType(ElementType type);
absl::StatusOr<ElementType> ToElementType(DLDataType type);
Tensor ToTensor(runtime::Tensor tensor);

// Reaches the caller's tensors, on the host or on a GPU.
class CallersMemory {
 public:
  explicit CallersMemory(void* stream = nullptr) : stream_(stream) {}

  // The view points into `tensor` if that is dense on the host, and else into `copy`.
  absl::StatusOr<runtime::TensorView> Read(const DLTensor& tensor, std::string& copy);
  // `destination` must be dense, and of the same type and shape.
  absl::Status Write(const runtime::TensorView& values, const DLTensor& destination);
  absl::StatusOr<cuda::CallersGpu*> Gpu(int device);

 private:
  void* stream_;
  std::map<int, std::unique_ptr<cuda::CallersGpu>> gpus_;
};

}  // namespace apcc::api

#endif  // APCC_API_DL_TENSORS_H_
