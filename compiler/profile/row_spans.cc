#include "compiler/profile/row_spans.h"

#include <algorithm>

namespace apcc::profile {

std::vector<int> CutIntoRows(absl::Span<const int> owners, int rows) {
  // The longest subsequence that never descends. ends[k] ends the best one of length k + 1.
  std::vector<int> ends;
  std::vector<int> previous(owners.size(), -1);
  for (int i = 0; i < std::ssize(owners); ++i) {
    if (owners[i] == kNoRow) continue;
    const auto place =
        std::ranges::upper_bound(ends, owners[i], {}, [&](int e) { return owners[e]; });
    if (place != ends.begin()) previous[i] = place[-1];
    if (place == ends.end()) {
      ends.push_back(i);
    } else {
      *place = i;
    }
  }
  std::vector<int> cuts(rows + 1);
  const int last = ends.empty() ? -1 : ends.back();
  for (int i = last; i >= 0; i = previous[i]) {
    cuts[owners[i] + 1] = std::max(cuts[owners[i] + 1], i + 1);
  }
  cuts[last < 0 ? 1 : owners[last] + 1] = static_cast<int>(owners.size());
  for (int row = 1; row <= rows; ++row) cuts[row] = std::max(cuts[row], cuts[row - 1]);
  return cuts;
}

}  // namespace apcc::profile
