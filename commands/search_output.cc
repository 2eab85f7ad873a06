#include "commands/search_output.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "commands/console.h"
#include "support/quantity_text.h"
#include "support/table.h"

namespace apcc::cli {

std::string SearchProgressText(const SearchProgress& progress) {
  if (progress.ranked == 0) return "searching: ranking meshes and layouts";
  return absl::StrCat(
      "searching: ranked ", progress.ranked, ", compiled ", progress.compiled,
      progress.step_seconds ? ", best " + FormatSeconds(*progress.step_seconds) : "");
}

std::string SearchText(const SearchResult& result) {
  const Estimate& estimate = result.estimate;
  TableRows rows = {{"layout", "step", "memory", "why it lost"},
                    {result.layout, FormatSeconds(estimate.step_seconds),
                     FormatBytes(estimate.peak_memory_bytes), "(chosen)"}};
  for (const Alternative& each : result.alternatives) {
    rows.push_back({each.layout, FormatSeconds(each.step_seconds),
                    FormatBytes(each.peak_memory_bytes), each.why_it_lost});
  }
  std::string text =
      absl::StrCat("The search ranked ", Counted(result.ranked, "candidate"), " and compiled ",
                   result.compiled, result.ran_out_of_time ? ", until its time ran out" : "",
                   ". Its estimates:\n", FormatTable(rows));
  if (result.lower_bound_seconds > 0) {
    absl::StrAppendFormat(&text,
                          "The step is %.2f times the lower bound of %s: its matmuls alone, shared "
                          "equally, at the devices' best rate.\n",
                          estimate.step_seconds / result.lower_bound_seconds,
                          FormatSeconds(result.lower_bound_seconds));
  }
  return text;
}

absl::Status NothingFits(const proto::Job& given, const SearchResult& result) {
  const Estimate& estimate = result.estimate;
  std::string advice =
      "more devices did not help: give more --memory, a lower --precision or a smaller problem, or "
      "fix less";
  if (result.least_devices) {
    advice = absl::StrCat(given.meshes().empty() ? "" : "without your mesh, ",
                          "the least number of devices on which a plan was found is ",
                          *result.least_devices);
  } else if (given.meshes_size() > 1) {
    advice = "the job's meshes fix the devices, so give them more ranks, or give more --memory";
  } else if (result.ran_out_of_time) {
    advice = "the search ran out of time; give it more --search-seconds, or more devices";
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("no plan fits ", Counted(estimate.ranks, "device"), " of ",
                   FormatBytes(estimate.device_memory_bytes), ". The smallest memory found is ",
                   FormatBytes(estimate.peak_memory_bytes), " (", estimate.peak_memory_bytes,
                   " bytes), with ", result.layout, "; ", advice));
}

}  // namespace apcc::cli
