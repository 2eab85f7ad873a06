#include "runtime/cuda/kernel_cache.h"

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "runtime/checksum.h"
#include "support/file.h"

namespace apcc::cuda {
namespace {

// A file is the key, a zero byte, the code's checksum and the code.
constexpr size_t kChecksumDigits = 8;

std::string Heading(std::string_view key) { return std::string(key) + '\0'; }

}  // namespace

std::string KernelCache::DefaultFolder() {
  for (const auto& [variable, rest] : {std::pair("APCC_CACHE", "/kernels"),
                                       {"XDG_CACHE_HOME", "/apcc/kernels"},
                                       {"HOME", "/.cache/apcc/kernels"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return absl::StrCat(value, rest);
  }
  return "";
}

std::optional<std::string> KernelCache::Find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const absl::StatusOr<std::string> file = ReadFile(PathOf(key));
  if (!file.ok()) return std::nullopt;
  std::string_view rest = *file;
  if (!absl::ConsumePrefix(&rest, Heading(key)) || rest.size() < kChecksumDigits) {
    return std::nullopt;
  }
  const std::string_view code = rest.substr(kChecksumDigits);
  if (!rest.starts_with(runtime::Checksum(code))) return std::nullopt;
  return std::string(code);
}

absl::Status KernelCache::Store(std::string_view key, std::string_view code) const {
  if (folder_.empty()) return absl::OkStatus();
  // If this fails, so does the write, which says why.
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  return WriteFileAtomically(PathOf(key),
                             absl::StrCat(Heading(key), runtime::Checksum(code), code));
}

std::string KernelCache::PathOf(std::string_view key) const {
  return absl::StrCat(folder_, "/", runtime::Checksum(key), "-", key.size());
}

}  // namespace apcc::cuda
