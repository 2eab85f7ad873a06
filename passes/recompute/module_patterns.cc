#include "passes/recompute/module_patterns.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "passes/blocks/module_blocks.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {

absl::Status CheckRecomputedModules(const proto::Program& program, const proto::Job& job) {
  if (job.modules().empty()) return absl::OkStatus();
  std::set<std::string_view> paths;
  for (const proto::Node& node : program.nodes()) {
    for (std::string_view module : EnclosingModules(node.module())) paths.insert(module);
  }
  const std::vector<std::string> names(paths.begin(), paths.end());
  for (const proto::ModuleSettings& settings : job.modules()) {
    auto matches = [&](const std::string& name) { return MatchesGlob(settings.pattern(), name); };
    if (!settings.has_recompute() || std::ranges::any_of(names, matches)) continue;
    return Invalid("the recomputation pattern ", Quoted(settings.pattern()), " matches no module",
                   names.empty()
                       ? ", as the model names none; --recompute full finds blocks without names"
                       : DidYouMean(settings.pattern(), names));
  }
  return absl::OkStatus();
}

}  // namespace apcc
