// What stands behind a Plan.
#ifndef APCC_API_PLAN_DATA_H_
#define APCC_API_PLAN_DATA_H_

#include <string>
#include <vector>

#include "apcc/plan.h"
#include "ir/plan/plan.h"
#include "runtime/session_options.h"

namespace apcc::api {

struct Plan::Data {
  plan::Plan plan;
  // Where to look for weights that have moved along with the plan's file. May be empty.
  std::string folder;
  std::vector<TensorInfo> tensors;
  std::vector<std::string> notes;
};

// `plan` must be verified. `notes` come before its own.
Plan WrapPlan(plan::Plan plan, std::vector<std::string> notes = {}, std::string folder = "");

runtime::SessionOptions OptionsFor(const Plan& plan, const Start& start);

}  // namespace apcc::api

#endif  // APCC_API_PLAN_DATA_H_
