#include "compiler/search/balance.h"

#include <algorithm>
#include <set>

namespace apcc::search {
namespace {

constexpr int kBisections = 24;

// Joins stretches, so that none begins with more than `widest` bytes.
std::vector<Stretch> Joined(const std::vector<Stretch>& stretches, double widest) {
  std::vector<Stretch> joined;
  for (const Stretch& stretch : stretches) {
    if (joined.empty() || stretch.arriving_bytes <= widest) joined.emplace_back();
    joined.back().flops += stretch.flops;
    joined.back().parameters += stretch.parameters;
  }
  return joined;
}

std::vector<Stretch> Packed(const std::vector<Stretch>& stretches, double most_flops) {
  std::vector<Stretch> stages(1);
  for (const Stretch& stretch : stretches) {
    if (stages.back().flops + stretch.flops > most_flops) stages.emplace_back();
    stages.back().flops += stretch.flops;
    stages.back().parameters += stretch.parameters;
  }
  return stages;
}

}  // namespace

std::vector<Balance> FindBalances(std::vector<Stretch> stretches, int64_t stages,
                                  double flops_per_byte) {
  if (stages == 1) return {Balance()};
  if (std::ssize(stretches) < stages) return {};
  std::vector<double> widths;
  Stretch total;
  for (Stretch& stretch : stretches) {
    stretch.flops += flops_per_byte * stretch.streamed_bytes;
    if (&stretch != &stretches.front()) widths.push_back(stretch.arriving_bytes);
    total.flops += stretch.flops;
    total.parameters += stretch.parameters;
  }
  std::ranges::sort(widths);

  std::vector<Balance> balances;
  for (const double widest :
       std::set{widths[widths.size() / 5], widths[widths.size() / 2], widths.back()}) {
    const std::vector<Stretch> joined = Joined(stretches, widest);
    if (std::ssize(joined) < stages) continue;
    double low = std::ranges::max(joined, {}, &Stretch::flops).flops;
    double high = total.flops;
    for (int i = 0; i < kBisections; ++i) {
      const double middle = (low + high) / 2;
      (std::ssize(Packed(joined, middle)) <= stages ? high : low) = middle;
    }
    const double parameters =
        std::ranges::max(Packed(joined, high), {}, &Stretch::parameters).parameters;
    const auto count = static_cast<double>(stages);
    const Balance balance{std::max(1.0, high * count / std::max(total.flops, 1.0)),
                          std::max(1.0, parameters * count / std::max(total.parameters, 1.0)),
                          widest};
    if (balances.empty() || balance.time < balances.back().time) balances.push_back(balance);
  }
  return balances;
}

}  // namespace apcc::search
