// What `run`, `check`, `show` and `verify` print with --json: objects of one line. Numbers keep
// their full precision, and one that is not finite is null.
#ifndef APCC_COMMANDS_JSON_OUTPUT_H_
#define APCC_COMMANDS_JSON_OUTPUT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace apcc {
struct CheckReport;
}  // namespace apcc

namespace apcc::cli {

struct StepRecord;
struct Why;

std::string StepJson(const StepRecord& record);
std::string EvaluationJson(int64_t step, double loss);
std::string CheckJson(const CheckReport& report);
std::string WhyJson(const std::vector<Why>& answers);
std::string VerifyJson(const absl::Status& verdict, int64_t ranks);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_JSON_OUTPUT_H_
