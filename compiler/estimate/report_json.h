// The two halves of EstimateJson, for a caller that adds fields of its own.
#ifndef APCC_COMPILER_ESTIMATE_REPORT_JSON_H_
#define APCC_COMPILER_ESTIMATE_REPORT_JSON_H_

#include <string>

#include "compiler/estimate/report.h"
#include "nlohmann/json_fwd.hpp"

namespace apcc {

nlohmann::ordered_json EstimateObject(const Estimate& estimate, const MemoryEstimate* memory,
                                      const Communication* communication);
std::string JsonLine(const nlohmann::ordered_json& json);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_REPORT_JSON_H_
