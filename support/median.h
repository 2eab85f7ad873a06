// The middle of some measurements.
#ifndef APCC_SUPPORT_MEDIAN_H_
#define APCC_SUPPORT_MEDIAN_H_

#include <algorithm>
#include <numeric>
#include <vector>

namespace apcc {

// Of at least one.
inline double Median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return std::midpoint(numbers[numbers.size() / 2], numbers[(numbers.size() - 1) / 2]);
}

}  // namespace apcc

#endif  // APCC_SUPPORT_MEDIAN_H_
