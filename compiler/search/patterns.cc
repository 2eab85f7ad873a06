#include "compiler/search/patterns.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "support/names/names.h"

namespace apcc::search {
namespace {

// The widest first: "*.c_fc.weight", "*.mlp.c_fc.weight", "h.*.mlp.c_fc.weight", and the name.
std::vector<std::string> PatternsFor(const std::string& name) {
  std::string numberless;
  std::string unindexed;
  for (size_t i = 0, end = 0; i < name.size(); i = end) {
    for (end = i + 1; absl::ascii_isdigit(name[i]) && absl::ascii_isdigit(name[end]);) ++end;
    const std::string piece = name.substr(i, end - i);
    const bool is_number = absl::ascii_isdigit(name[i]);
    numberless += is_number ? "*" : piece;
    unindexed += is_number && (i == 0 || name[i - 1] == '.') && name[end] == '.' ? "*" : piece;
  }
  std::vector<std::string> patterns;
  const size_t index = unindexed.rfind('*');
  int parts = 0;
  for (size_t dot = unindexed.size(); index != std::string::npos && dot-- > index;) {
    if (unindexed[dot] == '.' && ++parts > 1) patterns.push_back("*" + unindexed.substr(dot));
  }
  patterns.insert(patterns.end(), {unindexed, numberless});
  return patterns;
}

}  // namespace

const std::vector<const std::string*>& PatternFinder::Matches(const std::string& pattern) {
  const auto [entry, is_new] = matches_.try_emplace(pattern);
  for (size_t i = 0; is_new && i < names_.size(); ++i) {
    if (MatchesGlob(pattern, names_[i])) entry->second.push_back(&names_[i]);
  }
  return entry->second;
}

std::vector<std::pair<std::string, std::string>> PatternFinder::Cover(
    const absl::flat_hash_map<std::string, std::string>& specs) {
  std::vector<std::pair<std::string, std::string>> cover;
  absl::flat_hash_set<std::string> covered;
  for (const std::string& name : names_) {
    const auto wanted = specs.find(name);
    if (wanted == specs.end() || covered.contains(name)) continue;
    auto suits = [&](const std::string& pattern) {
      return std::ranges::all_of(Matches(pattern), [&](const std::string* match) {
        const auto found = specs.find(*match);
        return found != specs.end() && found->second == wanted->second;
      });
    };
    const std::vector<std::string> patterns = PatternsFor(name);
    const auto wide = std::ranges::find_if(patterns, [&](const std::string& pattern) {
      return pattern != name && Matches(pattern).size() > 1 && suits(pattern);
    });
    if (wide != patterns.end()) {
      for (const std::string* match : Matches(*wide)) covered.insert(*match);
      cover.emplace_back(*wide, wanted->second);
    } else if (name.find('*') == std::string::npos || suits(name)) {
      covered.insert(name);
      cover.emplace_back(name, wanted->second);
    }
  }
  return cover;
}

}  // namespace apcc::search
