// Random starting values. They depend only on the seed, the tensor's name and the global index.
#ifndef APCC_RUNTIME_RANDOM_INITIALIZER_H_
#define APCC_RUNTIME_RANDOM_INITIALIZER_H_

#include <cstdint>
#include <memory>

#include "runtime/initializer.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

std::shared_ptr<const Initializer> NormalInitializer(const TensorSpec& tensor, uint64_t seed,
                                                     double mean, double stddev);
std::shared_ptr<const Initializer> UniformInitializer(const TensorSpec& tensor, uint64_t seed,
                                                      double low, double high);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_RANDOM_INITIALIZER_H_
