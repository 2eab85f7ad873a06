#include "compiler/search/block_patterns.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "support/names/names.h"

namespace apcc::search {
namespace {

// Blocks go by the last digit of their number, so that "h.*5" names a tenth of them.
constexpr std::string_view kDigits = "0527491638";

}  // namespace

std::vector<std::string> BlockPatterns(const Model& model, int count, bool others) {
  std::vector<std::string> chosen = model.blocks;
  std::ranges::stable_sort(chosen, {},
                           [](const std::string& name) { return kDigits.find(name.back()); });
  if (others) {
    chosen.erase(chosen.begin(), chosen.begin() + count);
  } else {
    chosen.resize(count);
  }
  std::vector<std::string> patterns;
  for (const std::string& name : chosen) {
    if (std::ranges::any_of(patterns,
                            [&](const std::string& known) { return MatchesGlob(known, name); }))
      continue;
    const std::string wide = name.substr(0, name.find_last_not_of(kDigits) + 1) + "*" + name.back();
    int matches = 0;
    const bool suits = absl::ascii_isdigit(name.back()) &&
                       std::ranges::all_of(model.modules, [&](const std::string& module) {
                         return !MatchesGlob(wide, module) ||
                                (++matches > 0 && std::ranges::count(chosen, module) > 0);
                       });
    patterns.push_back(suits && matches > 1 ? wide : name);
  }
  return patterns;
}

}  // namespace apcc::search
