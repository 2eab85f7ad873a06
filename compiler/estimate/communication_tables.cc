#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/estimate/cells.h"
#include "compiler/estimate/report.h"
#include "ir/plan/names.h"
#include "support/quantity_text.h"
#include "support/rounding.h"
#include "support/table.h"

namespace apcc {
namespace {

constexpr size_t kListedFamilies = 50;
constexpr int64_t kLongestBar = 30;

std::string FamilyTable(const std::vector<CollectiveFamily>& families, bool several_stages) {
  TableRows rows = {{"value", "module", "collective", "pass", "group", "stages", "size", "calls",
                     "time", "exposed"}};
  for (const auto& [sum, last_stage] : absl::MakeSpan(families).subspan(0, kListedFamilies)) {
    const CollectiveCost::Value& largest = sum.values.front();
    const size_t others = sum.values.size() - 1;
    rows.push_back({absl::StrCat(NameCell(largest.name),
                                 others == 0 ? "" : absl::StrCat(" and ", others, " more")),
                    ModuleCell(largest.name, largest.module), plan::CollectiveName(sum.kind),
                    std::string(StepPartName(sum.part)),
                    absl::StrCat(AxesCell(sum.axes), " (", sum.ranks, ")"),
                    sum.stage == last_stage ? absl::StrCat(sum.stage)
                                            : absl::StrCat(sum.stage, "..", last_stage),
                    FormatBytes(sum.bytes), absl::StrCat(sum.count), FormatSeconds(sum.seconds),
                    FormatSeconds(sum.exposed_seconds)});
  }
  constexpr int kStagesColumn = 5;
  for (std::vector<std::string>& row : rows) {
    if (!several_stages) row.erase(row.begin() + kStagesColumn);
  }
  return absl::StrCat(FormatTable(rows, kStagesColumn),
                      MoreInJson(families.size(), kListedFamilies));
}

std::string HistogramTable(const std::vector<MessageBin>& histogram) {
  std::set<proto::CollectiveKind> kinds;
  int64_t most = 1;
  for (const MessageBin& bin : histogram) {
    for (const auto& [kind, count] : bin.count_by_kind) kinds.insert(kind);
    most = std::max(most, bin.count);
  }
  TableRows rows = {{"message size", "", "calls"}};
  for (const proto::CollectiveKind kind : kinds) rows[0].push_back(plan::CollectiveName(kind));
  rows[0].insert(rows[0].end(), {"bytes", "exposed"});
  for (const MessageBin& bin : histogram) {
    rows.push_back(
        {absl::StrCat(FormatBytes(bin.least_bytes), " to under ", FormatBytes(bin.most_bytes + 1)),
         std::string(DivideUp(bin.count * kLongestBar, most), '#'), absl::StrCat(bin.count)});
    for (const proto::CollectiveKind kind : kinds) {
      const auto found = bin.count_by_kind.find(kind);
      rows.back().push_back(found == bin.count_by_kind.end() ? "-" : absl::StrCat(found->second));
    }
    rows.back().insert(rows.back().end(),
                       {FormatBytes(bin.bytes), FormatSeconds(bin.exposed_seconds)});
  }
  return FormatTable(rows, 2);
}

}  // namespace

std::string CommunicationTables(const Communication& communication) {
  const std::vector<CollectiveCost>& collectives = communication.collectives;
  if (collectives.empty()) return "No rank communicates in a step.\n";
  const bool several_stages = collectives.front().stage != collectives.back().stage;
  return absl::StrCat(
      several_stages
          ? "Communication in one step, summed over one rank of each stage"
          : absl::StrCat("Communication of rank ", collectives.front().rank, " in one step"),
      ", the most exposed first:\n", FamilyTable(FoldCollectives(collectives), several_stages),
      "\n", HistogramTable(communication.histogram));
}

}  // namespace apcc
