#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/estimate/cells.h"
#include "compiler/estimate/report.h"
#include "support/names/names.h"
#include "support/quantity_text.h"
#include "support/table.h"

namespace apcc {
namespace {

constexpr size_t kListedValues = 8;
constexpr size_t kListedStages = 16;

std::string Words(MemoryKind kind) {
  return absl::StrReplaceAll(MemoryKindName(kind), {{"_", " "}});
}

// Empty for a plan of one stage.
std::string InStage(const MemoryEstimate& memory, const StageMemory& stage) {
  return memory.stages.size() == 1 ? "" : absl::StrCat(" in stage ", stage.stage);
}

std::string KindTable(const StageMemory& stage) {
  TableRows rows;
  auto add = [&](const std::string& name, int64_t bytes) {
    if (bytes == 0) return;
    rows.push_back({absl::StrCat("  ", name), FormatBytes(bytes),
                    FormatPercent(static_cast<double>(bytes) /
                                  static_cast<double>(std::max<int64_t>(stage.arena_bytes, 1)))});
  };
  for (const MemoryKind kind : kMemoryKinds) add(Words(kind), stage.at_peak[kind]);
  add("padding and gaps", stage.UnusedBytes());
  return FormatTable(rows, 1);
}

std::string LiveTable(absl::Span<const LiveValues> live) {
  TableRows rows = {{"live at the peak", "module", "kind", "count", "bytes"}};
  for (const LiveValues& values : live.subspan(0, kListedValues)) {
    rows.push_back({NameCell(values.name), ModuleCell(values.name, values.module),
                    Words(values.kind), absl::StrCat(values.count), FormatBytes(values.bytes)});
  }
  return absl::StrCat(FormatTable(rows, 3), MoreInJson(live.size(), kListedValues));
}

// Of a long pipeline, the stages at both ends and the fullest.
std::string StageTable(const MemoryEstimate& memory) {
  TableRows rows = {{"stage", "peak"}};
  std::vector<MemoryKind> kinds;
  for (const MemoryKind kind : kMemoryKinds) {
    auto has = [&](const StageMemory& stage) { return stage.at_peak[kind] != 0; };
    if (std::ranges::none_of(memory.stages, has)) continue;
    kinds.push_back(kind);
    rows[0].push_back(Words(kind));
  }
  rows[0].emplace_back("gaps");
  const size_t count = memory.stages.size();
  for (size_t s = 0; s < count; ++s) {
    const StageMemory& stage = memory.stages[s];
    const bool is_at_an_end = std::min(s, count - 1 - s) < 2;
    if (count > kListedStages && !is_at_an_end && &stage != &memory.Fullest() &&
        &stage != &memory.Tightest()) {
      continue;
    }
    rows.push_back({absl::StrCat(stage.stage), FormatBytes(stage.arena_bytes)});
    for (const MemoryKind kind : kinds) rows.back().push_back(FormatBytes(stage.at_peak[kind]));
    rows.back().push_back(FormatBytes(stage.UnusedBytes()));
  }
  return absl::StrCat(FormatTable(rows, 1), MoreInJson(count, rows.size() - 1));
}

std::string AdviceTable(const std::vector<MemoryAdvice>& advice) {
  TableRows rows = {{"to save memory", "saves about", "peak then", "fits"}};
  for (const MemoryAdvice& entry : advice) {
    rows.push_back({Printable(entry.flags), FormatBytes(entry.saved_bytes),
                    FormatBytes(entry.peak_bytes), entry.fits ? "yes" : "no"});
  }
  return FormatTable(rows, 1);
}

}  // namespace

std::string MemoryTables(const MemoryEstimate& memory) {
  const StageMemory& stage = memory.Fullest();
  if (stage.arena_bytes == 0) return "";
  std::string text = absl::StrCat("peak memory", InStage(memory, stage));
  if (!stage.peak_section.empty())
    absl::StrAppend(&text, ", in the ", stage.peak_section, " section");
  if (!stage.peak_name.empty()) absl::StrAppend(&text, " at ", Quoted(stage.peak_name));
  if (!stage.peak_module.empty()) absl::StrAppend(&text, " of ", Quoted(stage.peak_module));
  absl::StrAppend(&text, ":\n", KindTable(stage), "\n", LiveTable(stage.live));
  if (memory.stages.size() > 1) absl::StrAppend(&text, "\n", StageTable(memory));
  if (!memory.advice.empty()) absl::StrAppend(&text, "\n", AdviceTable(memory.advice));
  return text;
}

std::string DoesNotFitText(const MemoryEstimate& memory) {
  const StageMemory& stage = memory.Tightest();
  std::string text =
      absl::StrCat("the plan does not fit, by ", FormatBytes(stage.ExcessBytes()), ": a rank",
                   InStage(memory, stage), " needs ", FormatBytes(stage.arena_bytes),
                   ", and its device has ", FormatBytes(stage.device_bytes));
  if (!memory.advice.empty()) {
    const MemoryAdvice& best = memory.advice.front();
    absl::StrAppend(&text, "; ", Printable(best.flags), " would help most, saving about ",
                    FormatBytes(best.saved_bytes));
    if (best.fits) return absl::StrCat(text, ", which should be enough");
    const MemoryAdvice& several = memory.advice.back();
    if (several.fits) return absl::StrCat(text, ", but to fit it takes ", Printable(several.flags));
    absl::StrAppend(&text, ", which is not enough");
  }
  const int64_t state = stage.at_peak[MemoryKind::kParameters] +
                        stage.at_peak[MemoryKind::kGradients] +
                        stage.at_peak[MemoryKind::kOptimizerState];
  return absl::StrCat(text, "; ",
                      2 * state > stage.arena_bytes
                          ? "split the model state over more ranks, with a larger --mesh and "
                            "--zero, --shard or --pipeline"
                          : "split the activations over more ranks, with a larger --mesh and "
                            "--shard, or use a smaller batch");
}

}  // namespace apcc
