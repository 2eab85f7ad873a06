// A plan's schedule as a drawing, for `apcc show`. Each stage has a row, and each call a column of
// equal width, in the first place after those that it needs:
//
//   stage 0  F0 F1 .  B0 F2 B1 .  B2
//   stage 1  .  F0 B0 F1 B1 F2 B2
//
// A long schedule is written with its loops instead, as ir/plan/folded_calls.h does.
#ifndef APCC_IR_PLAN_SCHEDULE_TEXT_H_
#define APCC_IR_PLAN_SCHEDULE_TEXT_H_

#include <string>

#include "proto/plan.pb.h"

namespace apcc::plan {

bool HasMicrobatches(const proto::Plan& plan);

// `plan` must be one that Plan::Create accepts. Calls are named as in a job's table.
std::string ScheduleText(const proto::Plan& plan);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_SCHEDULE_TEXT_H_
