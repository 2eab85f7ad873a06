#include "ir/plan/written_pieces.h"

#include <algorithm>

namespace apcc::plan {

WrittenPieces::Ranges::const_iterator WrittenPieces::RangeAfter(int64_t element) const {
  return std::ranges::upper_bound(ranges_, element, {}, &Ranges::value_type::second);
}

bool WrittenPieces::OneRangeHolds(int64_t begin, int64_t end) const {
  const auto* const range = RangeAfter(begin);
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
    const auto same_begin = std::ranges::equal_range(strided_, begin, {}, &Footprint::begin);
    if (std::ranges::count(same_begin, piece) == 0) strided_.insert(same_begin.end(), piece);
    const std::optional<Footprint> joined = columns_ ? columns_->JoinedWith(piece) : std::nullopt;
    columns_ = joined.value_or(piece);
    if (joined && joined->IsRange()) Add(*joined);
    return;
  }
  const auto* const first = RangeAfter(begin - 1);
  const auto* last = first;
  for (; last != ranges_.end() && last->first <= end; ++last) {
    begin = std::min(begin, last->first);
    end = std::max(end, last->second);
  }
  ranges_.emplace(ranges_.erase(first, last), begin, end);
  std::erase_if(strided_, [&](const Footprint& p) { return p.begin() >= begin && p.end() <= end; });
}

bool WrittenPieces::Drop(int64_t begin, int64_t end) {
  columns_.reset();
  const size_t before = ranges_.size() + strided_.size();
  ranges_.erase(RangeAfter(begin),
                std::ranges::lower_bound(ranges_, end, {}, &Ranges::value_type::first));
  std::erase_if(strided_, [&](const Footprint& p) { return p.begin() < end && p.end() > begin; });
  return ranges_.size() + strided_.size() != before;
}

bool WrittenPieces::Cover(const Footprint& wanted) const {
  if (OneRangeHolds(wanted.begin(), wanted.end())) return true;
  if (!Holds(wanted.begin()) || !Holds(wanted.end() - 1)) return false;
  if (!wanted.IsNested()) return true;
  int64_t missing = wanted.count();
  for (const auto* range = RangeAfter(wanted.begin());
       range != ranges_.end() && range->first < wanted.end(); ++range) {
    missing -= std::min(range->second, wanted.end()) - std::max(range->first, wanted.begin());
  }
  for (const Footprint& piece : strided_) {
    if (missing > 0 && piece.MayOverlap(wanted)) missing -= piece.count();
  }
  return missing <= 0;
}

}  // namespace apcc::plan
