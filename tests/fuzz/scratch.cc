#include "tests/fuzz/scratch.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/log/check.h"

namespace apcc::fuzz {
namespace {

struct Folder {
  Folder() { PCHECK(mkdtemp(path.data()) != nullptr) << path; }
  ~Folder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "apcc-fuzz-XXXXXX";
};

}  // namespace

std::string ScratchPath(std::string_view name) {
  static const Folder folder;
  return std::filesystem::path(folder.path) / name;
}

std::string WriteScratch(std::string_view name, std::string_view bytes) {
  std::string path = ScratchPath(name);
  // Truncating a file makes some file systems flush it.
  std::filesystem::remove(path);
  CHECK(std::ofstream(path, std::ios::binary) << bytes << std::flush) << path;
  return path;
}

bool Passes(const absl::Status& status) {
  CHECK(!absl::IsInternal(status)) << status;
  CHECK(status.ok() || !status.message().empty()) << status;
  return status.ok();
}

}  // namespace apcc::fuzz
