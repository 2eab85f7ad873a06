// The ways in which one mesh axis can split each op. They come from factor rules alone.
#ifndef APCC_COMPILER_SEARCH_WAYS_H_
#define APCC_COMPILER_SEARCH_WAYS_H_

#include <optional>
#include <vector>

#include "compiler/search/model.h"
#include "proto/scalar.pb.h"

namespace apcc::search {

// The op with one piece of one factor split, or with none.
struct Way {
  // What a piece runs through, wherever it is followed in the graph.
  enum class Thread : uint8_t {
    kBatch,
    // Another dimension of an input that no layer's weights have, such as a sequence.
    kData,
    kFeatures,
  };

  int factor = -1;
  // The piece, as a place in the factor.
  int64_t top = 0;
  int64_t size = 0;
  Thread thread = Thread::kFeatures;
  std::vector<Place> operands;
  Place result;
  bool is_partial = false;

  bool IsWhole() const { return factor < 0; }
  // Of the op's work, on the rank with the most.
  double Share(int64_t ranks) const;
};

// For each node, the whole op first.
using Ways = std::vector<std::vector<Way>>;

// The collective that takes a tensor from one state along an axis to another, if one is needed.
std::optional<proto::CollectiveKind> CollectiveBetween(const Place& from, bool is_partial,
                                                       const Place& to);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_WAYS_H_
