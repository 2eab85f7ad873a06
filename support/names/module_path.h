// The dotted paths of modules and their parameters.
#ifndef APCC_SUPPORT_NAMES_MODULE_PATH_H_
#define APCC_SUPPORT_NAMES_MODULE_PATH_H_

#include <string_view>

namespace apcc {

// "a.b" for "a.b.c". Empty for "a".
inline std::string_view ParentPath(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

}  // namespace apcc

#endif  // APCC_SUPPORT_NAMES_MODULE_PATH_H_
