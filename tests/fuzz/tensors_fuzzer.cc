// Safetensors files as data and as weights, and the index of a Hugging Face folder. An input is
// a header and its data, with a newline between them. If it has none, it is an index.
#include <array>
#include <filesystem>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "runtime/data.h"
#include "runtime/weights.h"
#include "support/fingerprint.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {
namespace {

using runtime::TensorSpec;

void TryData(const std::string& path, size_t way) {
  const std::array inputs = {
      TensorSpec{"x", proto::F32, {2, 3}}, TensorSpec{"ids", proto::I64, {2}},
      TensorSpec{"mask", proto::BOOL, {2}}, TensorSpec{"rate", proto::F32, {}}};
  runtime::DataOptions options;
  if (way % 2 == 0) options.shuffle_seed = way;
  const std::vector<std::string> paths(way % 3 == 0 ? 2 : 1, path);
  absl::StatusOr<runtime::DataFile> data = runtime::DataFile::Open(paths, inputs, options);
  if (!Passes(data)) return;
  for (const int64_t step : {int64_t{0}, data->CountBatches() - 1, int64_t{1} << 40}) {
    for (const auto& [name, tensor] : data->Batch(step)) Fingerprint(tensor.bytes);
  }
  data->Identity();
  data->DescribeBatches();
}

void TryWeights(const std::string& path) {
  const std::vector<std::string> names = {"model.w", "tied"};
  auto weights = runtime::GivenWeights::Open({path}, {"w*=model.w*"}, names);
  if (!Passes(weights)) return;
  Passes(weights->Claim({names[0], proto::F32, {2, 2}}, {names[1]}, std::nullopt));
  Passes(weights->Review());
}

void TryIndex(std::string_view bytes) {
  static const std::string folder = [] {
    std::filesystem::create_directory(ScratchPath("folder"));
    const std::string zeros(16, '\0');
    CHECK_OK(runtime::WriteSafetensors(ScratchPath("folder/shard"),
                                       {{"w", {proto::F32, {2, 2}, zeros}}}));
    return ScratchPath("folder");
  }();
  WriteScratch("folder/model.safetensors.index.json", bytes);
  TryWeights(folder);
}

}  // namespace

void Try(std::string_view bytes) {
  const size_t end = bytes.find('\n');
  if (end == std::string_view::npos) return TryIndex(bytes);
  const uint64_t length = end;
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  // Now and then the length is the fuzzer's too.
  if (bytes.size() % 16 == 0) file.clear();
  absl::StrAppend(&file, bytes.substr(0, end), bytes.substr(end + 1));
  const std::string path = WriteScratch("tensors.safetensors", file);
  TryData(path, bytes.size());
  TryWeights(path);
}

}  // namespace apcc::fuzz
