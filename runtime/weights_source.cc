#include "runtime/weights_source.h"

#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "support/file.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

using SharedFile = std::shared_ptr<const SafetensorsFile>;

constexpr std::string_view kSingleFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";

absl::StatusOr<SharedFile> OpenShared(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(SafetensorsFile file, SafetensorsFile::Open(path));
  return std::make_shared<const SafetensorsFile>(std::move(file));
}

absl::Status AddFile(const std::string& path, WeightsSource& source) {
  ABSL_ASSIGN_OR_RETURN(const SharedFile file, OpenShared(path));
  for (const std::string& name : file->Names()) source.tensors[name] = {file, name};
  return absl::OkStatus();
}

absl::Status AddShards(const std::filesystem::path& index_path, WeightsSource& source) {
  const auto invalid = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(index_path.string()), parts...));
  };
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(index_path));
  const auto index = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto places = index.find("weight_map");
  if (places == index.end() || !places->is_object()) {
    return invalid(" is not a JSON object with a weight_map");
  }
  std::map<std::string, SharedFile> shards;
  for (const auto& [name, place] : places->items()) {
    const std::string shard = place.is_string() ? place.get<std::string>() : "";
    if (shard.empty() || absl::StrContains(shard, '/')) {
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
  } else if (std::filesystem::exists(folder / kSingleFile, ignored)) {
    ABSL_RETURN_IF_ERROR(AddFile(folder / kSingleFile, source));
  } else if (std::filesystem::exists(folder / kIndexFile, ignored)) {
    ABSL_RETURN_IF_ERROR(AddShards(folder / kIndexFile, source));
  } else if (std::filesystem::exists(folder / "checkpoint.json", ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(path),
                     " is a checkpoint; give it to --resume, or for its weights alone, give "
                     "--weights what `apcc checkpoint merge` makes of it"));
  } else {
    return absl::NotFoundError(absl::StrCat("the folder ", Quoted(path), " has neither ",
                                            kSingleFile, " nor ", kIndexFile,
                                            "; name a safetensors file instead"));
  }
  return source;
}

}  // namespace apcc::runtime
