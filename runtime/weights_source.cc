#include "runtime/weights_source.h"

#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "support/errors.h"
#include "support/file_limit.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/proto_file/tokens.h"

namespace apcc::runtime {
namespace {

using SharedFile = std::shared_ptr<const SafetensorsFile>;

constexpr std::string_view kSingleFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";
constexpr FileLimit kIndexLimit = {"an index of weights", 64 << 20};

absl::StatusOr<SharedFile> OpenShared(const std::string& path) {
  absl::StatusOr<SafetensorsFile> file = SafetensorsFile::Open(path);
  if (absl::IsNotFound(file.status())) {
    return absl::NotFoundError(absl::StrCat("cannot read the weights file ", Quoted(path),
                                            ": it is missing; check the path, or download it"));
  }
  ABSL_RETURN_IF_ERROR(file.status());
  return std::make_shared<const SafetensorsFile>(*std::move(file));
}

// A download cache keeps a link even if the file behind it is gone.
bool HasEntry(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

absl::Status AddFile(const std::string& path, WeightsSource& source) {
  ABSL_ASSIGN_OR_RETURN(const SharedFile file, OpenShared(path));
  for (const std::string& name : file->Names()) source.tensors[name] = {file, name};
  return absl::OkStatus();
}

absl::Status AddShards(const std::filesystem::path& index_path, WeightsSource& source) {
  const auto invalid = [&](const auto&... parts) {
    return Invalid(Quoted(index_path.string()), parts...);
  };
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFileWithin(index_path, kIndexLimit));
  ABSL_RETURN_IF_ERROR(RefuseLfsPointer(index_path.native(), text));
  if (FindDeepNesting(text)) return invalid(" is nested deeper than the limit of ", kMaxNesting);
  const auto index = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto places = index.find("weight_map");
  if (places == index.end() || !places->is_object()) {
    return invalid(" is not a JSON object with a weight_map");
  }
  std::map<std::string, SharedFile> shards;
  for (const auto& [name, place] : places->items()) {
    const std::string shard = place.is_string() ? place.get<std::string>() : "";
    if (shard.empty() || absl::StrContains(shard, '/') || absl::StrContains(shard, '\0')) {
      return invalid(" names no file of its own folder for ", Quoted(name));
    }
    SharedFile& file = shards[shard];
    if (file == nullptr) {
      ABSL_ASSIGN_OR_RETURN(file, OpenShared(index_path.parent_path() / shard));
    }
    if (!file->Contains(name)) {
      return invalid(" puts ", Quoted(name), " in ", Quoted(shard), ", which lacks it");
    }
    source.tensors[name] = {file, name};
  }
  return absl::OkStatus();
}

}  // namespace

std::string StoredWeight::Where() const {
  return absl::StrCat(Quoted(name), " in ", Quoted(file->path()));
}

absl::StatusOr<WeightsSource> WeightsSource::Open(const std::string& path) {
  WeightsSource source{path};
  const std::filesystem::path folder = path;
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    ABSL_RETURN_IF_ERROR(path.ends_with(".index.json") ? AddShards(path, source)
                                                       : AddFile(path, source));
  } else if (HasEntry(folder / kSingleFile)) {
    ABSL_RETURN_IF_ERROR(AddFile(folder / kSingleFile, source));
  } else if (HasEntry(folder / kIndexFile)) {
    ABSL_RETURN_IF_ERROR(AddShards(folder / kIndexFile, source));
  } else if (std::filesystem::exists(folder / "checkpoint.json", ignored)) {
    return Invalid(Quoted(path),
                   " is a checkpoint; give it to --resume, or for its weights alone, give "
                   "--weights what `apcc checkpoint merge` makes of it");
  } else if (HasEntry(folder / "pytorch_model.bin") ||
             HasEntry(folder / "pytorch_model.bin.index.json")) {
    return Invalid("the folder ", Quoted(path),
                   " has its weights only as a PyTorch pickle, which only Python can read; load "
                   "the model with transformers, and write it again with save_pretrained");
  } else {
    return absl::NotFoundError(absl::StrCat("the folder ", Quoted(path), " has neither ",
                                            kSingleFile, " nor ", kIndexFile,
                                            "; name a safetensors file instead"));
  }
  return source;
}

}  // namespace apcc::runtime
