// Elementwise reduction of arrays in host memory.
#ifndef APCC_RUNTIME_TRANSPORT_REDUCE_H_
#define APCC_RUNTIME_TRANSPORT_REDUCE_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"

namespace apcc::runtime {

// Combines `count` elements of the sources, first to last, and writes the result to every
// destination. A destination may be the same array as a source. 16-bit floats are combined in f32
// and rounded once.
void ReduceArrays(ElementType type, proto::Reduction reduction,
                  absl::Span<const std::byte* const> sources,
                  absl::Span<std::byte* const> destinations, int64_t count);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TRANSPORT_REDUCE_H_
