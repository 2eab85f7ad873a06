#include "ir/plan/written_pieces.h"

#include <algorithm>
#include <iterator>

namespace apcc::plan {

WrittenPieces::Ranges::const_iterator WrittenPieces::RangeAfter(int64_t element) const {
  const auto next = ranges_.upper_bound(element);
  return next != ranges_.begin() && std::prev(next)->second > element ? std::prev(next) : next;
}

bool WrittenPieces::OneRangeHolds(int64_t begin, int64_t end) const {
  const auto range = RangeAfter(begin);
  return range != ranges_.end() && range->first <= begin && range->second >= end;
}

bool WrittenPieces::Holds(int64_t element) const {
  return OneRangeHolds(element, element + 1) ||
         std::ranges::any_of(strided_, [&](const Footprint& p) { return p.Contains(element); });
}

void WrittenPieces::Add(const Footprint& piece) {
  int64_t begin = piece.begin();
  int64_t end = piece.end();
  if (OneRangeHolds(begin, end)) return;
  if (!piece.IsRange()) {
    if (std::ranges::find(strided_, piece) == strided_.end()) strided_.push_back(piece);
    return;
  }
  for (auto range = RangeAfter(begin - 1); range != ranges_.end() && range->first <= end;) {
    begin = std::min(begin, range->first);
    end = std::max(end, range->second);
    range = ranges_.erase(range);
  }
  ranges_.emplace(begin, end);
  std::erase_if(strided_, [&](const Footprint& p) { return p.begin() >= begin && p.end() <= end; });
}

bool WrittenPieces::Drop(int64_t begin, int64_t end) {
  const size_t before = ranges_.size() + strided_.size();
  ranges_.erase(RangeAfter(begin), ranges_.lower_bound(end));
  std::erase_if(strided_, [&](const Footprint& p) { return p.begin() < end && p.end() > begin; });
  return ranges_.size() + strided_.size() != before;
}

bool WrittenPieces::Cover(const Footprint& wanted) const {
  if (OneRangeHolds(wanted.begin(), wanted.end())) return true;
  if (!Holds(wanted.begin()) || !Holds(wanted.end() - 1)) return false;
  if (!wanted.IsNested()) return true;
  int64_t missing = wanted.count();
  for (auto range = RangeAfter(wanted.begin());
       range != ranges_.end() && range->first < wanted.end(); ++range) {
    missing -= std::min(range->second, wanted.end()) - std::max(range->first, wanted.begin());
  }
  for (const Footprint& piece : strided_) {
    if (missing > 0 && piece.MayOverlap(wanted)) missing -= piece.count();
  }
  return missing <= 0;
}

}  // namespace apcc::plan
