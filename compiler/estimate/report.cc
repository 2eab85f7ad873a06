#include "compiler/estimate/report.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "compiler/estimate/cells.h"
#include "ir/plan/names.h"
#include "support/names/names.h"
#include "support/quantity_text.h"
#include "support/table.h"

namespace apcc {
namespace {

constexpr size_t kListedReshards = 5;

std::string MeshText(const Estimate& estimate) {
  std::string ranks = Counted(estimate.ranks, "rank");
  if (estimate.mesh.empty()) return ranks;
  auto axis_text = [](std::string* out, const Mesh::Axis& axis) {
    absl::StrAppend(out, Printable(axis.name), "=", axis.size);
  };
  return absl::StrCat(absl::StrJoin(estimate.mesh, ",", axis_text), " (", ranks, ")");
}

std::string PeakText(const Estimate& estimate) {
  std::string text = absl::StrCat(FormatBytes(estimate.peak_memory_bytes), " of ",
                                  FormatBytes(estimate.device_memory_bytes));
  if (estimate.fits) return text;
  return absl::StrCat(text, estimate.peak_memory_bytes > estimate.device_memory_bytes
                                ? ", does not fit"
                                : ", but a smaller device does not fit its rank");
}

std::string TrafficTable(const std::vector<Traffic>& collectives) {
  TableRows rows = {{"collective", "axes", "calls", "received"}};
  for (const Traffic& entry : collectives) {
    rows.push_back({plan::CollectiveName(entry.kind), AxesCell(entry.axes),
                    absl::StrCat(entry.count), FormatBytes(entry.bytes_received)});
  }
  return FormatTable(rows, 2);
}

std::string ReshardTable(absl::Span<const ReshardCost> reshards) {
  TableRows rows = {
      {"costliest reshards", "module", "collective", "axes", "calls", "received", "time"}};
  for (const ReshardCost& entry : reshards.subspan(0, kListedReshards)) {
    rows.push_back({NameCell(entry.name), NameCell(entry.module), plan::CollectiveName(entry.kind),
                    AxesCell(entry.axes), absl::StrCat(entry.count),
                    FormatBytes(entry.bytes_received), FormatSeconds(entry.seconds)});
  }
  return absl::StrCat(FormatTable(rows, 4), MoreInJson(reshards.size(), kListedReshards));
}

}  // namespace

std::string EstimateTables(const Estimate& estimate) {
  TableRows summary = {
      {"mesh", MeshText(estimate)},
      {"cluster", estimate.cluster_name},
      {"step time", FormatSeconds(estimate.step_seconds)},
      {"  compute", FormatSeconds(estimate.compute_seconds)},
      {"  exposed communication", FormatSeconds(estimate.exposed_communication_seconds)}};
  if (estimate.bubble_fraction > 0) {
    summary.push_back({"  waiting for other stages", FormatPercent(estimate.bubble_fraction)});
  }
  summary.push_back({"model FLOPs utilization", FormatPercent(estimate.mfu)});
  summary.push_back({"peak memory", PeakText(estimate)});
  summary.push_back({"  model state", FormatBytes(estimate.model_state_bytes)});
  std::string text = FormatTable(summary, 2);
  if (!estimate.collectives.empty())
    absl::StrAppend(&text, "\n", TrafficTable(estimate.collectives));
  if (!estimate.reshards.empty()) absl::StrAppend(&text, "\n", ReshardTable(estimate.reshards));
  return text;
}

}  // namespace apcc
