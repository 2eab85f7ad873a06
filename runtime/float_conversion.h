// Weights that are stored in one float type and held in another.
#ifndef APCC_RUNTIME_FLOAT_CONVERSION_H_
#define APCC_RUNTIME_FLOAT_CONVERSION_H_

#include <memory>

#include "ir/layout/element_type.h"
#include "runtime/initializer.h"

namespace apcc::runtime {

// Whether values of the type `from` can be loaded as `to`: the same type, or two of f32, f16 and
// bf16.
bool LoadsAs(ElementType from, ElementType to);

// The values of `source`, rounded to the nearest. The types must satisfy LoadsAs.
std::shared_ptr<const Initializer> Converted(std::shared_ptr<const Initializer> source,
                                             ElementType from, ElementType to);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_FLOAT_CONVERSION_H_
