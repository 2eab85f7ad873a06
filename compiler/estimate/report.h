// An estimate for scripts and for people.
#ifndef APCC_COMPILER_ESTIMATE_REPORT_H_
#define APCC_COMPILER_ESTIMATE_REPORT_H_

#include <string>

#include "compiler/estimate/communication.h"
#include "compiler/estimate/estimate.h"
#include "compiler/estimate/memory.h"

namespace apcc {

// One JSON object on one line, with no newline at its end.
std::string EstimateJson(const Estimate& estimate, const MemoryEstimate* memory = nullptr,
                         const Communication* communication = nullptr);
// Aligned tables with units. Every line ends in a newline.
std::string EstimateTables(const Estimate& estimate);
std::string MemoryTables(const MemoryEstimate& memory);
std::string CommunicationTables(const Communication& communication);
// By how much, and what would help, in one sentence without its full stop.
std::string DoesNotFitText(const MemoryEstimate& memory);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_REPORT_H_
