#include "tools/apcc/pricing.h"

#include "absl/strings/str_cat.h"
#include "compiler/estimate/report.h"

namespace apcc::cli {

absl::Status PrintEstimate(const Estimate& estimate, bool json, Console& console) {
  if (!estimate.fits) {
    console.Warnings({absl::StrCat("the plan does not fit: a rank needs ",
                                   FormatBytes(estimate.peak_memory_bytes), ", and a device has ",
                                   FormatBytes(estimate.device_memory_bytes),
                                   "; shard more of the model, or use a smaller batch")});
  }
  if (json) return console.PrintJson(EstimateJson(estimate));
  return console.Print(
      absl::StrCat("Estimates for one step, not measurements:\n", EstimateTables(estimate)));
}

}  // namespace apcc::cli
