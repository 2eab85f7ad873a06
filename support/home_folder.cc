#include "support/home_folder.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/match.h"

namespace apcc {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

HomeFolder::HomeFolder(const std::string& file) {
  std::error_code ignored;
  folder_ = fs::canonical(fs::absolute(file, ignored).parent_path(), ignored);
  linked_folder_ = fs::canonical(file, ignored).parent_path();
}

bool HomeFolder::Holds(const std::string& location) const {
  // The system would see only what comes before it.
  if (absl::StrContains(location, '\0')) return false;
  std::error_code error;
  const fs::path file = fs::weakly_canonical(PathOf(location), error);
  // What cannot be resolved cannot be opened either, and that error says more.
  return error || IsWithin(file, folder_) || IsWithin(file, linked_folder_);
}

std::string HomeFolder::PathOf(const std::string& location) const {
  const fs::path path = folder_ / location;
  std::error_code error;
  const fs::path parent = fs::weakly_canonical(path.parent_path(), error);
  return error ? path : parent / path.filename();
}

}  // namespace apcc
