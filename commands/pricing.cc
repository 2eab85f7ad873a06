#include "commands/pricing.h"

#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/estimate/report.h"
#include "compiler/estimate/report_json.h"
#include "proto/cluster.pb.h"
#include "support/json.h"
#include "support/names/names.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

// With less room than this, what a GPU holds outside the arena may well decide.
constexpr int64_t kNarrowMarginBytes = int64_t{3} << 30;

std::string NarrowMarginText(const MemoryEstimate& memory, const Cluster& cluster) {
  const StageMemory& stage = memory.Tightest();
  const int64_t margin = -stage.ExcessBytes();
  const bool is_gpu = cluster.DeviceOf(stage.rank).processors() > 0;
  if (!is_gpu || margin < 0 || margin >= kNarrowMarginBytes) return "";
  return absl::StrCat("\nThat leaves ", FormatBytes(margin),
                      ". CUDA's context, NCCL's buffers and the libraries' scratch memory are not "
                      "counted;\nkeep room for them with --memory.\n");
}

Json SearchObject(const SearchResult& result) {
  Json alternatives = Json::array();
  for (const Alternative& each : result.alternatives) {
    alternatives.push_back({{"layout", Printable(each.layout)},
                            {"step_seconds", each.step_seconds},
                            {"peak_memory_bytes", each.peak_memory_bytes},
                            {"fits", each.fits},
                            {"why_it_lost", Printable(each.why_it_lost)}});
  }
  Json refusals = Json::array();
  for (const std::string& refusal : result.refusals) refusals.push_back(Printable(refusal));
  return {{"layout", Printable(result.layout)},
          {"lower_bound_seconds", result.lower_bound_seconds},
          {"ranked", result.ranked},
          {"compiled", result.compiled},
          {"ran_out_of_time", result.ran_out_of_time},
          {"alternatives", alternatives},
          {"refusals", refusals}};
}

}  // namespace

absl::Status WarnIfTooLarge(const plan::Plan& plan, Console& console) {
  ABSL_ASSIGN_OR_RETURN(const Cluster cluster, Cluster::Create(plan.message().cluster()));
  ABSL_ASSIGN_OR_RETURN(const MemoryEstimate memory, ExplainMemory(plan, cluster));
  if (memory.Tightest().ExcessBytes() > 0) console.Warnings({DoesNotFitText(memory)});
  return absl::OkStatus();
}

absl::Status PrintEstimate(const plan::Plan& plan, const Cluster& cluster, const Estimate& estimate,
                           bool json, Console& console, const Communication* communication,
                           const SearchResult* search) {
  ABSL_ASSIGN_OR_RETURN(const MemoryEstimate memory, ExplainMemory(plan, cluster));
  if (memory.Tightest().ExcessBytes() > 0) console.Warnings({DoesNotFitText(memory)});
  if (json) {
    Json object = EstimateObject(estimate, &memory, communication);
    if (search != nullptr) object["search"] = SearchObject(*search);
    return console.PrintJson(JsonLine(object));
  }
  std::string text =
      absl::StrCat("Estimates for one step, not measurements:\n", EstimateTables(estimate), "\n",
                   MemoryTables(memory), NarrowMarginText(memory, cluster));
  if (communication != nullptr) absl::StrAppend(&text, "\n", CommunicationTables(*communication));
  return console.Print(text);
}

}  // namespace apcc::cli
