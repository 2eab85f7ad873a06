// An estimate for scripts and for people.
#ifndef APCC_COMPILER_ESTIMATE_REPORT_H_
#define APCC_COMPILER_ESTIMATE_REPORT_H_

#include <cstdint>
#include <string>

#include "compiler/estimate/estimate.h"

namespace apcc {

// One JSON object on one line, with no newline at its end.
std::string EstimateJson(const Estimate& estimate);
// Aligned tables with units. Every line ends in a newline.
std::string EstimateTables(const Estimate& estimate);

// "512 B", "1.50 GiB".
std::string FormatBytes(int64_t bytes);
// "12.3 us", "4.56 ms", "1.20 s".
std::string FormatSeconds(double seconds);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_REPORT_H_
