#include "ir/cluster/cpu_work.h"

#include <algorithm>
#include <numeric>

namespace apcc {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({"kernel",
                                                         "read_byte",
                                                         "written_byte",
                                                         "updated_byte",
                                                         "cached_byte",
                                                         "stretch",
                                                         "index",
                                                         "tile",
                                                         "tile_row",
                                                         "vector_operation",
                                                         "division",
                                                         "exponential",
                                                         "tanh",
                                                         "erf",
                                                         "random_number",
                                                         "conversion",
                                                         "reduced_element",
                                                         "accumulated_element",
                                                         "scalar_operation",
                                                         "strided_element",
                                                         "library_call",
                                                         "product",
                                                         "packed_multiply",
                                                         "cached_multiply",
                                                         "unpacked_multiply",
                                                         "left_element",
                                                         "right_element",
                                                         "result_element",
                                                         "score",
                                                         "score_gradient",
                                                         "copied_tap",
                                                         "added_tap",
                                                         "compared_tap",
                                                         "tap_line"});
static_assert(kNames.size() == kCpuUnits);

}  // namespace

std::string_view NameOf(CpuUnit unit) { return kNames[static_cast<size_t>(unit)]; }

std::optional<CpuUnit> FindCpuUnit(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<CpuUnit>(found - kNames.begin());
}

CpuWork::CpuWork(std::initializer_list<std::pair<CpuUnit, double>> counts) {
  for (const auto& [unit, count] : counts) (*this)[unit] += count;
}

CpuWork& CpuWork::operator+=(const CpuWork& other) {
  for (size_t i = 0; i < kCpuUnits; ++i) counts_[i] += other.counts_[i];
  return *this;
}

CpuWork CpuWork::operator*(double factor) const {
  CpuWork scaled = *this;
  for (double& count : scaled.counts_) count *= factor;
  return scaled;
}

double CpuWork::Dot(const CpuWork& other) const {
  return std::inner_product(counts_.begin(), counts_.end(), other.counts_.begin(), 0.0);
}

}  // namespace apcc
