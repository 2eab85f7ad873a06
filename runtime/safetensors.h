// Files in the safetensors format, which holds data, weights and outputs.
//
//   ABSL_ASSIGN_OR_RETURN(SafetensorsFile file, SafetensorsFile::Open("model.safetensors"));
//   ABSL_ASSIGN_OR_RETURN(TensorView table, file.Get("wte.weight"));
//   ABSL_RETURN_IF_ERROR(WriteSafetensors("table.safetensors", {{"table", table}}));
#ifndef APCC_RUNTIME_SAFETENSORS_H_
#define APCC_RUNTIME_SAFETENSORS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/tensor.h"
#include "support/file.h"

namespace apcc::runtime {

// A mapped file. Its views stay valid as long as it or any copy of it does.
class SafetensorsFile {
 public:
  // To check that each boolean is 0 or 1, Open must read them all.
  enum class Booleans : uint8_t { kChecked, kUnchecked };

  // Fails with InvalidArgument unless the header is sound, every tensor has the bytes that its
  // type and shape call for, and the tensors cover the data exactly.
  static absl::StatusOr<SafetensorsFile> Open(const std::string& path,
                                              Booleans booleans = Booleans::kChecked);

  const std::string& path() const { return path_; }
  const MappedFile& mapping() const { return file_; }
  // Sorted.
  std::vector<std::string> Names() const;
  bool Contains(std::string_view name) const { return tensors_.contains(name); }
  // Fails with NotFound, or with Unimplemented for a type that apcc lacks, such as an 8-bit float.
  absl::StatusOr<TensorView> Get(std::string_view name) const;

 private:
  SafetensorsFile(std::string path, MappedFile file)
      : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  MappedFile file_;
  std::map<std::string, absl::StatusOr<TensorView>, std::less<>> tensors_;
};

// Writes atomically, with the metadata that transformers expects. `bytes_of` is called once for
// each index of `tensors`, in an order that keeps them aligned, so only one is in memory at a time.
absl::Status WriteSafetensors(const std::string& path, absl::Span<const TensorSpec> tensors,
                              absl::FunctionRef<absl::StatusOr<std::string>(int index)> bytes_of);
absl::Status WriteSafetensors(const std::string& path, const TensorViews& tensors);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_SAFETENSORS_H_
