#include "ir/plan/block_totals.h"

#include <algorithm>
#include <vector>

namespace apcc::plan {

BlockTotals::OfMessages BlockTotals::Of(const MessageList& blocks) {
  const auto [entry, is_new] = messages_.try_emplace(blocks.data());
  OfMessages& totals = entry->second;
  if (!is_new) return totals;
  std::vector<int64_t> offsets;
  for (const Message& block : blocks) {
    totals.elements += block.count;
    if (block.peer == rank_) totals.own_elements = block.count;
    if (block.count > 0) offsets.push_back(block.offset);
  }
  std::ranges::sort(offsets);
  totals.two_start_together = std::ranges::adjacent_find(offsets) != offsets.end();
  return totals;
}

int64_t BlockTotals::ElementsOf(const SharedList<Region>& blocks) {
  const auto [entry, is_new] = regions_.try_emplace(blocks.data());
  if (is_new) {
    for (const Region& block : blocks) entry->second += RegionElements(block);
  }
  return entry->second;
}

}  // namespace apcc::plan
