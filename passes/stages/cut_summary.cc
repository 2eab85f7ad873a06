#include "passes/stages/cut_summary.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "support/names/names.h"

namespace apcc::stages {
namespace {

// Of a longer pipeline, the summary lists half as many at each end.
constexpr int kMostListed = 16;

// The modules of the first and the last parameter that the layers read.
std::string DescribeLayers(const ModelGraph& graph, ArrayRef<LayerOps> layers) {
  std::string first;
  std::string last;
  for (const LayerOps& layer : layers) {
    for (const int n : layer.ops) {
      const auto* parameter = llvm::find_if(
          graph[n].sources, [&](int source) { return IsParameter(graph[source].op); });
      if (parameter == graph[n].sources.end() || llvm::isa<AttentionOp>(graph[n].op)) continue;
      last = SourceNameOf(graph[n].op->getLoc()).module;
      if (last.empty()) last = llvm::cast<StateOp>(graph[*parameter].op).getName();
      if (first.empty()) first = last;
    }
  }
  if (first.empty()) return Quoted(SourceNameOf(graph[layers[0].ops[0]].op->getLoc()).name);
  return first == last ? Quoted(first) : absl::StrCat(Quoted(first), " to ", Quoted(last));
}

}  // namespace

std::string SummarizeCuts(const ModelGraph& graph, ArrayRef<LayerOps> layers, const Chain& chain,
                          ArrayRef<int> bounds) {
  const int stages = static_cast<int>(bounds.size()) - 1;
  std::vector<double> before = {0};
  for (const Layer& layer : chain.layers) {
    before.push_back(before.back() + static_cast<double>(layer.time));
  }
  std::string text = absl::StrCat("the ", stages, " stages, with their shares of the work, are ");
  for (int stage = 0; stage < stages; ++stage) {
    if (stage >= kMostListed / 2 && stage < stages - (kMostListed / 2)) {
      if (stage == kMostListed / 2) text += "; ...";
      continue;
    }
    const int begin = bounds[stage];
    const int end = bounds[stage + 1];
    absl::StrAppendFormat(&text, "%s%d: %s (%.1f%%)", stage == 0 ? "" : "; ", stage,
                          DescribeLayers(graph, layers.slice(begin, end - begin)),
                          100 * (before[end] - before[begin]) / std::max(before.back(), 1.0));
  }
  return text;
}

}  // namespace apcc::stages
