// Says in a few globs what is wanted of many names.
#ifndef APCC_COMPILER_SEARCH_PATTERNS_H_
#define APCC_COMPILER_SEARCH_PATTERNS_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

namespace apcc::search {

class PatternFinder {
 public:
  // `names` is all that a pattern could match, and must outlive this.
  explicit PatternFinder(absl::Span<const std::string> names) : names_(names) {}

  // Patterns with their specs, in the order of `names`. Each matches only names that are to have
  // its spec. A name that no pattern can single out is left out.
  std::vector<std::pair<std::string, std::string>> Cover(
      const absl::flat_hash_map<std::string, std::string>& specs);

 private:
  const std::vector<const std::string*>& Matches(const std::string& pattern);

  absl::Span<const std::string> names_;
  std::map<std::string, std::vector<const std::string*>> matches_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_PATTERNS_H_
