#include "compiler/search/axis_links.h"

#include <algorithm>

namespace apcc::search {

GroupSpread AxisLinks::SpreadOf(const MeshLayout& mesh, AxisSet axes) {
  std::vector<std::pair<int64_t, int64_t>> key;
  int64_t stride = 1;
  for (size_t a = mesh.size(); a-- > 0; stride *= mesh[a].size) {
    if ((axes >> a & 1) != 0) key.emplace_back(mesh[a].size, stride);
  }
  const auto [entry, is_new] = spreads_.try_emplace(key);
  if (!is_new || key.empty()) return entry->second;

  std::vector<int64_t> group = {0};
  for (const auto& [size, step] : key) {
    const size_t inner = group.size();
    for (size_t i = inner; i < inner * size; ++i) group.push_back(group[i - inner] + step);
  }
  // A later group may straddle two nodes where the first does not.
  const int64_t span = key.back().first * key.back().second;
  const int64_t copies = std::min(devices_ / span, cluster_.devices_per_node());
  GroupSpread& worst = entry->second = cluster_.SpreadOf(group);
  for (int64_t copy = 1; copy < copies && span % cluster_.devices_per_node() != 0; ++copy) {
    for (int64_t& rank : group) rank += span;
    const GroupSpread spread = cluster_.SpreadOf(group);
    if (std::pair(spread.nodes, -spread.fewest) > std::pair(worst.nodes, -worst.fewest))
      worst = spread;
  }
  return worst;
}

}  // namespace apcc::search
