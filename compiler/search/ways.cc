#include "compiler/search/ways.h"

#include "support/rounding.h"

namespace apcc::search {

double Way::Share(int64_t ranks) const {
  if (IsWhole()) return 1;
  // Ranks that outnumber the piece go on to split the next.
  if (ranks % size == 0 && top % ranks == 0) return 1 / static_cast<double>(ranks);
  return static_cast<double>(DivideUp(size, ranks)) / static_cast<double>(size);
}

std::optional<proto::CollectiveKind> CollectiveBetween(const Place& from, bool is_partial,
                                                       const Place& to) {
  if (is_partial) return to.IsWhole() ? proto::ALL_REDUCE : proto::REDUCE_SCATTER;
  if (from.IsWhole() || from.SameAs(to)) return std::nullopt;
  return to.IsWhole() ? proto::ALL_GATHER : proto::ALL_TO_ALL;
}

}  // namespace apcc::search
