#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/profile/outline.h"
#include "compiler/profile/profile_output.h"
#include "support/names/names.h"
#include "support/quantity_text.h"
#include "support/table.h"

namespace apcc::profile {
namespace {

using Row = MemoryTrace::Row;

// "61,706".
std::string Exact(double count) {
  std::string text = absl::StrFormat("%.0f", count);
  for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}
std::string Exact(int64_t count) { return Exact(static_cast<double>(count)); }

// "61.7 k", or "-" for nothing.
std::string Rounded(double count) {
  if (count < 1000) return count == 0 ? "-" : absl::StrFormat("%.0f", count);
  constexpr std::string_view kPrefixes = "kMGTPEZ";
  size_t prefix = 0;
  count /= 1000;
  for (; count >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) count /= 1000;
  const int decimals = count < 9.995 ? 2 : (count < 99.95 ? 1 : 0);
  return absl::StrFormat("%.*f %c", decimals, count, kPrefixes[prefix]);
}

std::string Seconds(double seconds) { return seconds == 0 ? "-" : FormatSeconds(seconds); }

std::string Bytes(int64_t bytes) {
  return bytes < 1024 ? FormatBytes(bytes)
                      : absl::StrCat(FormatBytes(bytes), " (", Exact(bytes), " bytes)");
}

std::string Header(const Profile& profile) {
  const ParallelSizes& sizes = profile.sizes;
  const Module& root = profile.tree[ModuleTree::kRoot];
  const std::string axes = Printable(absl::StrJoin(sizes.data_axes, "+"));
  const bool any_frozen = profile.trains && root.trained_count != root.parameter_count;
  TableRows rows = {
      {"world size", absl::StrCat(sizes.world)},
      {"model-parallel size", absl::StrCat(sizes.model)},
      {"data-parallel size", absl::StrCat(sizes.data, axes.empty() ? "" : " (" + axes + ")")},
      {"parameters",
       absl::StrCat(Exact(root.parameter_count),
                    any_frozen ? " (" + Exact(root.trained_count) + " trained)" : "")},
      {"forward MACs", Exact(root.total.forward.macs)},
      {"forward FLOPs", Exact(root.total.forward.flops())},
      {"backward FLOPs",
       profile.trains ? Exact(root.total.backward.flops()) : "none without --optimizer"},
      {"activations", Bytes(root.total.activation_bytes)},
      {"estimated step",
       absl::StrCat(FormatSeconds(profile.step_seconds), " on ", Printable(profile.device))}};
  if (const auto& measured = profile.measurement) {
    rows.push_back({"measured step", absl::StrCat(FormatSeconds(measured->step_seconds),
                                                  ", the median of ", measured->steps)});
  }
  return FormatTable(rows);
}

std::string Label(const ModuleTree& tree, const OutlineEntry& entry) {
  const std::string indent(2 * static_cast<size_t>(entry.depth), ' ');
  if (entry.kind == OutlineEntry::Kind::kOwnOps) return indent + "(own ops)";
  if (entry.kind == OutlineEntry::Kind::kOthers) {
    return absl::StrCat(indent, "(", entry.repeats, " more)");
  }
  const Module& module = tree[entry.modules.front()];
  std::string label = entry.depth == 0 ? "(model)" : std::string(module.name());
  if (entry.repeats > 1) {
    absl::StrAppend(&label, "..", tree[entry.modules[entry.repeats - 1]].name(), ", each");
  }
  if (!module.class_name.empty()) absl::StrAppend(&label, ": ", module.class_name);
  return indent + Printable(label);
}

std::string TreeTable(const Profile& profile, const ProfileOptions& options, bool fold) {
  const Costs& whole = profile.tree[ModuleTree::kRoot].total;
  const std::vector<OutlineEntry> entries = Outline(profile, options, fold);
  TableRows rows(entries.size() + 1);
  auto add_column = [&](std::string title, auto cell) {
    rows[0].push_back(std::move(title));
    for (size_t i = 0; i < entries.size(); ++i) rows[i + 1].push_back(cell(entries[i]));
  };
  add_column("module", [&](const auto& e) { return Label(profile.tree, e); });
  add_column("parameters",
             [](const auto& e) { return Rounded(static_cast<double>(e.parameter_count)); });
  add_column("MACs", [](const auto& e) { return Rounded(e.costs.forward.macs); });
  add_column("FLOPs", [](const auto& e) { return Rounded(e.costs.forward.flops()); });
  if (profile.trains) {
    add_column("backward", [](const auto& e) { return Rounded(e.costs.backward.flops()); });
  }
  add_column("activations", [](const auto& e) {
    return e.costs.activation_bytes == 0 ? "-" : FormatBytes(e.costs.activation_bytes);
  });
  add_column("estimated", [](const auto& e) { return Seconds(e.costs.estimated.kernels()); });
  if (whole.estimated.communication > 0) {
    add_column("exposed comm.",
               [](const auto& e) { return Seconds(e.costs.estimated.communication); });
  }
  if (profile.measurement) {
    add_column("measured", [](const auto& e) { return Seconds(e.costs.measured.kernels()); });
    add_column("FLOP/s",
               [](const auto& e) { return Rounded(MeasuredFlopsPerSecond(e.costs).value_or(0)); });
  }
  // Of all the layers that the line stands for.
  add_column("share", [&](const OutlineEntry& e) {
    const double seconds = SecondsOf(profile, e.costs) * e.instances;
    return seconds == 0 ? "-" : FormatPercent(seconds / SecondsOf(profile, whole));
  });
  return absl::StrCat(FormatTable(rows, 1),
                      "Counts are for the whole batch. Times are for one step on one rank",
                      profile.stages > 1 ? " of each stage, added up" : "", ".\n");
}

std::string NameOf(const ModuleTree& tree, const Row& row) {
  const std::string& path = tree[row.module].path;
  return absl::StrCat(path.empty() ? "(model)" : Printable(path), row.is_leaf ? "" : " (own ops)");
}

std::string TraceTable(const ModuleTree& tree, const MemoryTrace& trace) {
  constexpr std::array<std::string_view, 3> kPasses = {"forward", "backward", "weights"};
  TableRows rows = {{"pass", "module", "parameters", "produces", "allocates", "before", "after",
                     "gathered", "gathered live"}};
  for (const Row& row : trace.rows) {
    rows.push_back({std::string(kPasses[static_cast<int>(row.pass)]), NameOf(tree, row),
                    Exact(row.parameter_bytes), Exact(row.produced_bytes),
                    Exact(row.allocated_bytes), Exact(row.before_bytes), Exact(row.after_bytes),
                    Exact(row.gathered_bytes), Exact(row.gathered_live_bytes)});
  }
  return FormatTable(rows, 2);
}

std::string TraceTotals(const Profile& profile, const MemoryTrace& trace) {
  TableRows rows = {{"parameters", Bytes(trace.parameter_bytes)},
                    {"activations of leaves", Bytes(trace.activation_bytes)},
                    {"activations between leaves", Bytes(trace.between_leaves_bytes)},
                    {"gathered, forward", Bytes(trace.gathered_forward_bytes)}};
  if (profile.trains) rows.push_back({"gathered, backward", Bytes(trace.gathered_backward_bytes)});
  rows.push_back({"most in use", Bytes(trace.peak_bytes)});
  rows.push_back({"arena", Bytes(trace.arena_bytes)});
  return FormatTable(rows);
}

std::string Producers(const ModuleTree& tree, const MemoryTrace& trace) {
  TableRows rows = {{"top activation producers", "produces", "allocates"}};
  for (const int index : trace.top_producers) {
    const Row& row = trace.rows[index];
    rows.push_back({NameOf(tree, row), Exact(row.produced_bytes), Exact(row.allocated_bytes)});
  }
  return FormatTable(rows, 1);
}

std::string ResetPoints(const Profile& profile, const MemoryTrace& trace) {
  if (!profile.trains)
    return "There is no backward pass, and no reset point, without --optimizer.\n";
  if (trace.reset_points.empty()) return "Suggested reset points: none would save memory.\n";
  std::string text =
      absl::StrCat("Suggested reset points, with which ", FormatBytes(trace.reset_bytes),
                   " of the ", FormatBytes(trace.activation_bytes + trace.between_leaves_bytes),
                   " produced are needed at once:\n");
  for (const int index : trace.reset_points) {
    absl::StrAppend(&text, "  before ", NameOf(profile.tree, trace.rows[index]), "\n");
  }
  return text +
         "--recompute full keeps only each block's input, and --recompute auto does the least that "
         "fits.\n";
}

std::string TraceText(const Profile& profile, const MemoryTrace& trace) {
  const std::string microbatch =
      absl::StrCat(", micro-batch ", trace.microbatch, " of ", profile.microbatches);
  return absl::StrCat("\nMemory of rank ", trace.rank, profile.microbatches > 1 ? microbatch : "",
                      ", in bytes:\n", TraceTable(profile.tree, trace), "\n",
                      TraceTotals(profile, trace), "\n", Producers(profile.tree, trace), "\n",
                      ResetPoints(profile, trace));
}

}  // namespace

std::string ProfileText(const Profile& profile, const ProfileOptions& options, bool fold) {
  std::string text = absl::StrCat(Header(profile), "\n", TreeTable(profile, options, fold));
  for (const MemoryTrace& trace : profile.memory_traces) text += TraceText(profile, trace);
  return text;
}

}  // namespace apcc::profile
