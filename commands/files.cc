#include "commands/files.h"

#include <algorithm>
#include <filesystem>

#include "support/errors.h"
#include "support/file.h"

namespace apcc::cli {
namespace {

// Neither needs to exist.
bool AreOneFile(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code error;
  auto resolved = [&](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  // Any number of outputs can go to /dev/null.
  if (std::filesystem::is_character_file(a, error)) return false;
  const std::filesystem::path first = resolved(a);
  return !first.empty() && first == resolved(b);
}

}  // namespace

Flag PlanArgument(std::string& path) {
  return RequiredFlag({"PLAN", "", "A file that `apcc compile` wrote"}, path);
}

std::vector<std::string> WeightFiles(const plan::Plan& plan) {
  std::vector<std::string> paths;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    const std::string_view path = tensor.source().file().path();
    if (!path.empty() && std::ranges::count(paths, path) == 0) paths.emplace_back(path);
  }
  return paths;
}

absl::Status CheckOutputPath(const std::string& path, absl::Span<const std::string> needed) {
  if (path.empty()) return absl::OkStatus();
  for (const std::string& other : needed) {
    if (other.empty() || !AreOneFile(path, other)) continue;
    return Invalid("writing ", path,
                   " would overwrite a file that this command uses; choose another path");
  }
  return CheckWritable(path);
}

}  // namespace apcc::cli
