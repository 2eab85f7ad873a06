// The data of each section of a plan's page. The script of the same name in web/ draws it.
#ifndef APCC_COMPILER_REPORT_SECTIONS_H_
#define APCC_COMPILER_REPORT_SECTIONS_H_

#include "compiler/estimate/estimate.h"
#include "compiler/estimate/memory.h"
#include "compiler/estimate/step_trace.h"
#include "ir/plan/plan.h"
#include "ir/plan/trace.h"
#include "support/json.h"

namespace apcc::report {

Json TimeData(const StepTrace& step);
// `detail` is the rank whose instructions are shown.
Json ScheduleData(const plan::Plan& plan, const StepTrace& step, const plan::RankTrace& detail);
// `tightest` is the trace of the rank of memory.Tightest().
Json MemoryData(const plan::Plan& plan, const MemoryEstimate& memory,
                const plan::RankTrace& tightest, double step_seconds);
Json ModuleData(const plan::Plan& plan, const StepTrace& step);
Json CommunicationData(const plan::Plan& plan, const StepTrace& step, const Estimate& estimate);

// In whole nanoseconds, which take fewer digits.
double Rounded(double seconds);

}  // namespace apcc::report

#endif  // APCC_COMPILER_REPORT_SECTIONS_H_
