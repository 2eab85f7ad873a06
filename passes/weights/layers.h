// Groups parameters into the layers that ZeRO gathers and reduces as one.
#ifndef APCC_PASSES_WEIGHTS_LAYERS_H_
#define APCC_PASSES_WEIGHTS_LAYERS_H_

#include <string>
#include <vector>

#include "absl/types/span.h"

namespace apcc {

struct LayerMember {
  // As in "transformer.h.0.attn.weight".
  std::string name;
  bool is_matrix = false;
};

// A number for each parameter, which must come in the order of their first uses. A layer is the
// innermost element of a list that has modules of its own ("h.0"), else the outermost of several
// numbered modules ("mlp1"), else the parameter's own module, in which each further matrix begins
// another layer.
std::vector<int> NumberLayers(absl::Span<const LayerMember> parameters);

}  // namespace apcc

#endif  // APCC_PASSES_WEIGHTS_LAYERS_H_
