// EstimateJson as a tree, for a caller that adds fields of its own.
#ifndef APCC_COMPILER_ESTIMATE_REPORT_JSON_H_
#define APCC_COMPILER_ESTIMATE_REPORT_JSON_H_

#include "compiler/estimate/report.h"
#include "support/json.h"

namespace apcc {

Json EstimateObject(const Estimate& estimate, const MemoryEstimate* memory,
                    const Communication* communication);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_REPORT_JSON_H_
