// The page of `apcc sweep --report`: time, cost and MFU by number of devices, and a table.
#ifndef APCC_COMPILER_REPORT_SWEEP_REPORT_H_
#define APCC_COMPILER_REPORT_SWEEP_REPORT_H_

#include <string>

#include "compiler/sweep/results.h"

namespace apcc::report {

std::string SweepReport(const sweep::Results& results);

}  // namespace apcc::report

#endif  // APCC_COMPILER_REPORT_SWEEP_REPORT_H_
