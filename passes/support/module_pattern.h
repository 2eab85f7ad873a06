// Matches the patterns of ModuleSettings in proto/job.proto.
#ifndef APCC_PASSES_SUPPORT_MODULE_PATTERN_H_
#define APCC_PASSES_SUPPORT_MODULE_PATTERN_H_

#include <string_view>

#include "support/names/names.h"

namespace apcc {

// Whether `pattern` matches `path`, or the path of a module that holds it.
inline bool IsWithinModule(std::string_view pattern, std::string_view path) {
  while (!MatchesGlob(pattern, path)) {
    const size_t dot = path.rfind('.');
    if (dot == std::string_view::npos) return false;
    path = path.substr(0, dot);
  }
  return true;
}

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_MODULE_PATTERN_H_
