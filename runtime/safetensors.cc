#include "runtime/safetensors.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <tuple>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "support/errors.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/proto_file/tokens.h"
#include "support/rounding.h"

namespace apcc::runtime {
namespace {

using Json = nlohmann::json;
using Booleans = SafetensorsFile::Booleans;

// The file is the header's length, the header in JSON, and the data.
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr size_t kMaxDimensions = 64;
constexpr std::string_view kMetadata = "__metadata__";
// Types of the format that apcc lacks. Such a tensor is an error only for whoever asks for it.
constexpr auto kForeignTypes =
    std::to_array<std::string_view>({"C64", "F4", "F6_E2M3", "F6_E3M2", "F8_E4M3", "F8_E4M3FNUZ",
                                     "F8_E5M2", "F8_E5M2FNUZ", "F8_E8M0"});

// The list of sizes under `key`, if there is one.
std::optional<Shape> Sizes(const Json& entry, std::string_view key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  Shape sizes;
  for (const Json& item : *list) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
      return std::nullopt;
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

absl::Status CheckContents(const TensorView& tensor, Booleans booleans = Booleans::kChecked) {
  // Zeros are left out, so that no part of the shape overflows either.
  int64_t bound = ByteWidth(tensor.type);
  for (int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound)) {
      return Invalid("has the impossible shape ", TypeName(tensor.type, tensor.shape));
    }
  }
  const int64_t bytes = ElementCount(tensor.shape) * ByteWidth(tensor.type);
  if (bytes != std::ssize(tensor.bytes)) {
    return Invalid("has ", tensor.bytes.size(), " bytes, but ", TypeName(tensor.type, tensor.shape),
                   " takes ", bytes);
  }
  if (tensor.type == proto::BOOL && booleans == Booleans::kChecked &&
      std::ranges::any_of(tensor.bytes, [](char byte) { return byte != 0 && byte != 1; })) {
    return Invalid("has a boolean that is neither 0 nor 1");
  }
  return absl::OkStatus();
}

struct Entry {
  std::string name;
  std::string dtype;
  int64_t begin = 0;
  int64_t end = 0;
  // None for a foreign type.
  std::optional<TensorView> tensor;
};

// An error continues a sentence that begins with the tensor's name.
absl::StatusOr<Entry> ParseEntry(const std::string& name, const Json& json, std::string_view data,
                                 Booleans booleans) {
  const auto dtype = json.find("dtype");
  const std::optional<Shape> shape = Sizes(json, "shape");
  const std::optional<Shape> offsets = Sizes(json, "data_offsets");
  if (dtype == json.end() || !dtype->is_string()) return Invalid("has no valid dtype");
  if (!shape) return Invalid("has no valid shape");
  if (shape->size() > kMaxDimensions) {
    return Invalid("has more than the limit of ", kMaxDimensions, " dimensions");
  }
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
    return Invalid("has no valid data_offsets");
  }
  Entry entry{name, dtype->get<std::string>(), offsets->front(), offsets->back()};
  if (entry.end > std::ssize(data)) {
    return Invalid("ends at byte ", entry.end, " of ", data.size(), "; is the file cut short?");
  }
  if (std::ranges::find(kForeignTypes, entry.dtype) != kForeignTypes.end()) return entry;

  // ElementType's values have the format's names.
  TensorView tensor{.shape = *shape, .bytes = data.substr(entry.begin, entry.end - entry.begin)};
  if (!proto::ElementType_Parse(entry.dtype, &tensor.type) || ByteWidth(tensor.type) == 0) {
    return Invalid("has the unknown dtype ", Quoted(entry.dtype));
  }
  ABSL_RETURN_IF_ERROR(CheckContents(tensor, booleans));
  entry.tensor = std::move(tensor);
  return entry;
}

absl::Status CheckCoverage(std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::tuple(e.begin, e.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      return Invalid("tensor ", Quoted(entry.name),
                     entry.begin < covered ? " overlaps another" : " follows a gap");
    }
    covered = entry.end;
  }
  if (covered != data_bytes) return Invalid(data_bytes - covered, " bytes belong to no tensor");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Entry>> ParseEntries(std::string_view contents, Booleans booleans) {
  if (contents.size() < kLengthBytes) return Invalid("it is too short to hold a header");
  uint64_t length = 0;
  std::memcpy(&length, contents.data(), kLengthBytes);
  if (length > contents.size() - kLengthBytes) {
    return Invalid("its header claims ", length, " bytes, and the file has ", contents.size());
  }
  if (length > kMaxHeaderBytes) {
    return Invalid("its header is larger than the limit of ", kMaxHeaderBytes, " bytes");
  }
  const std::string_view text = contents.substr(kLengthBytes, length);
  if (FindDeepNesting(text)) {
    return Invalid("its header is not a JSON object within the limit of ", kMaxNesting,
                   " levels of nesting");
  }
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return Invalid("its header is not a JSON object");

  const std::string_view data = contents.substr(kLengthBytes + length);
  std::vector<Entry> entries;
  for (const auto& [name, json] : header.items()) {
    if (name == kMetadata) {
      const auto is_string = [](const Json& value) { return value.is_string(); };
      if (json.is_null() || (json.is_object() && std::ranges::all_of(json, is_string))) continue;
      return Invalid("its metadata is not a map of strings");
    }
    absl::StatusOr<Entry> entry = ParseEntry(name, json, data, booleans);
    if (!entry.ok()) return Invalid("tensor ", Quoted(name), " ", entry.status().message());
    entries.push_back(*std::move(entry));
  }
  ABSL_RETURN_IF_ERROR(CheckCoverage(entries, std::ssize(data)));
  return entries;
}

// Everything before the data, for tensors stored in the given order.
absl::StatusOr<std::string> EncodeHeader(absl::Span<const TensorSpec> tensors,
                                         absl::Span<const int> order) {
  Json header = Json::object();
  header[kMetadata]["format"] = "pt";
  int64_t offset = 0;
  for (int index : order) {
    const TensorSpec& tensor = tensors[index];
    if (header.contains(tensor.name)) return Invalid("the name ", Quoted(tensor.name), " is taken");
    Json& entry = header[tensor.name];
    entry["dtype"] = proto::ElementType_Name(tensor.type);
    entry["shape"] = std::vector<int64_t>(tensor.shape.begin(), tensor.shape.end());
    entry["data_offsets"] = Json::array({offset, offset + tensor.bytes()});
    offset += tensor.bytes();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(RoundUp(std::ssize(text), kLengthBytes), ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
}

}  // namespace

absl::StatusOr<SafetensorsFile> SafetensorsFile::Open(const std::string& path, Booleans booleans) {
  ABSL_RETURN_IF_ERROR(RefuseForeignFile(path, FirstBytesOf(path), kSafetensorsAdvice));
  ABSL_ASSIGN_OR_RETURN(MappedFile mapped, MappedFile::Open(path));
  absl::StatusOr<std::vector<Entry>> entries = ParseEntries(mapped.contents(), booleans);
  if (!entries.ok()) {
    return Invalid(Quoted(path), " is not a valid safetensors file: ", entries.status().message());
  }
  SafetensorsFile file(path, std::move(mapped));
  for (Entry& entry : *entries) {
    if (entry.tensor) {
      file.tensors_.emplace(entry.name, *std::move(entry.tensor));
    } else {
      file.tensors_.emplace(entry.name, absl::UnimplementedError(absl::StrCat(
                                            Quoted(entry.name), " in ", Quoted(path), " has type ",
                                            entry.dtype, ", which apcc lacks; convert it")));
    }
  }
  return file;
}

std::vector<std::string> SafetensorsFile::Names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) names.push_back(name);
  return names;
}

absl::StatusOr<TensorView> SafetensorsFile::Get(std::string_view name) const {
  if (const auto found = tensors_.find(name); found != tensors_.end()) return found->second;
  return absl::NotFoundError(
      absl::StrCat(Quoted(path_), " has no tensor ", Quoted(name), DidYouMean(name, Names())));
}

absl::Status WriteSafetensors(const std::string& path, absl::Span<const TensorSpec> tensors,
                              absl::FunctionRef<absl::StatusOr<std::string>(int index)> bytes_of) {
  // The format has no padding, and PyTorch maps only aligned tensors, so the widest go first.
  std::vector<int> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int i) { return ByteWidth(tensors[i].type); });
  const absl::StatusOr<std::string> header = EncodeHeader(tensors, order);
  if (!header.ok()) return Invalid("cannot write ", Quoted(path), ": ", header.status().message());

  ABSL_ASSIGN_OR_RETURN(AtomicFileWriter writer, AtomicFileWriter::Create(path));
  ABSL_RETURN_IF_ERROR(writer.Append(*header));
  for (int index : order) {
    const TensorSpec& tensor = tensors[index];
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, bytes_of(index));
    if (absl::Status status = CheckContents({tensor.type, tensor.shape, bytes}); !status.ok()) {
      return Invalid("cannot write ", Quoted(path), ": tensor ", Quoted(tensor.name), " ",
                     status.message());
    }
    ABSL_RETURN_IF_ERROR(writer.Append(bytes));
  }
  return std::move(writer).Commit();
}

absl::Status WriteSafetensors(const std::string& path, const TensorViews& tensors) {
  std::vector<TensorSpec> specs;
  for (const auto& [name, tensor] : tensors) specs.push_back({name, tensor.type, tensor.shape});
  return WriteSafetensors(path, specs, [&](int index) -> absl::StatusOr<std::string> {
    return std::string(tensors.at(specs[index].name).bytes);
  });
}

}  // namespace apcc::runtime
