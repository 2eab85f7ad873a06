// The host's side of device_code/types.cuh.
#ifndef APCC_RUNTIME_CUDA_DEVICE_TYPES_H_
#define APCC_RUNTIME_CUDA_DEVICE_TYPES_H_

#include <string>

#include "ir/layout/element_type.h"

namespace apcc::cuda {

// The type's name there.
inline std::string DeviceType(ElementType type) { return TypeName(type); }

// As Wide there: the type in which values are summed.
inline ElementType WideType(ElementType type) {
  return type == proto::F16 || type == proto::BF16 ? proto::F32 : type;
}

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_DEVICE_TYPES_H_
