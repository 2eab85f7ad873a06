#include "compiler/export/onnx_files.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/weights_file.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/fingerprint.h"
#include "support/names/names.h"

namespace apcc::exporting {
namespace {

namespace fs = std::filesystem;

// For each file of external data, the entries that name it.
using Locations = std::map<std::string, std::vector<onnx::StringStringEntryProto*>>;

void AddLocation(onnx::TensorProto& tensor, Locations& locations) {
  if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
  for (onnx::StringStringEntryProto& entry : *tensor.mutable_external_data()) {
    if (entry.key() == "location") locations[entry.value()].push_back(&entry);
  }
}

// A model that apcc has compiled has no subgraphs and no sparse tensors.
Locations FindLocations(onnx::ModelProto& model) {
  Locations locations;
  auto add_attributes = [&](auto& attributes) {
    for (onnx::AttributeProto& attribute : attributes) {
      if (attribute.has_t()) AddLocation(*attribute.mutable_t(), locations);
    }
  };
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    AddLocation(tensor, locations);
  }
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    add_attributes(*node.mutable_attribute());
  }
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    add_attributes(*function.mutable_attribute_proto());
    for (onnx::NodeProto& node : *function.mutable_node()) {
      add_attributes(*node.mutable_attribute());
    }
  }
  return locations;
}

bool ShareFolder(const std::string& a, const std::string& b) {
  std::error_code error;
  return fs::equivalent(fs::absolute(a, error).parent_path(), fs::absolute(b, error).parent_path(),
                        error);
}

// `files` are those of the external data, and then the model's own. They may have moved, but
// external data keeps its name.
absl::Status CheckWeightsUnchanged(const plan::Plan& plan, const std::vector<std::string>& files) {
  std::map<fs::path, std::vector<std::string>> by_name;
  for (size_t i = 0; i + 1 < files.size(); ++i)
    by_name[fs::path(files[i]).filename()].push_back(files[i]);
  const std::vector<std::string> own = {files.back()};
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    const proto::TensorSource& source = tensor.source();
    if (!source.has_file() || source.file().fingerprint() == 0) continue;
    const proto::FileRange& range = source.file();
    const bool is_converted = source.model_type() != proto::ELEMENT_TYPE_UNSPECIFIED;
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                          TensorBytes(is_converted ? source.model_type() : tensor.type(),
                                      plan.shardings()[tensor.sharding()].shape()));
    const auto named = by_name.find(fs::path(range.path()).filename());
    const std::vector<std::string>& candidates = named == by_name.end() ? own : named->second;
    const auto holds_it = [&](const fs::path& file) {
      const absl::StatusOr<proto::FileRange> now =
          LocateWeights(file, file.filename(), range.offset(), bytes);
      return now.ok() && now->file_bytes() == range.file_bytes() &&
             now->fingerprint() == range.fingerprint();
    };
    if (std::ranges::any_of(candidates, holds_it)) continue;
    return Invalid(candidates.front(), " has changed since the plan was compiled with its ",
                   Quoted(tensor.name()),
                   "; compile it again, or name the original model with --model");
  }
  return absl::OkStatus();
}

// The copy appears when the result is committed.
absl::StatusOr<AtomicFileWriter> StartCopy(const std::string& from, const std::string& to) {
  constexpr size_t kPieceBytes = size_t{64} << 20;
  ABSL_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(from));
  ABSL_ASSIGN_OR_RETURN(AtomicFileWriter writer, AtomicFileWriter::Create(to));
  for (size_t done = 0; done < file.contents().size(); done += kPieceBytes) {
    const std::string_view piece = file.contents().substr(done, kPieceBytes);
    ABSL_RETURN_IF_ERROR(writer.Append(piece));
    file.Release(piece);
  }
  return writer;
}

// Starts a copy of each of `files`, which are those of `locations` and then the model's own.
absl::StatusOr<std::vector<AtomicFileWriter>> MoveData(const Locations& locations,
                                                       const std::vector<std::string>& files,
                                                       const std::string& path) {
  std::vector<AtomicFileWriter> copies;
  std::error_code error;
  if (!locations.empty() && fs::is_other(path, error)) {
    return Invalid(path, " is no regular file, but the model's external data must go beside it");
  }
  for (const auto& [location, entries] : locations) {
    const size_t number = copies.size();
    const std::string copy =
        number == 0 ? absl::StrCat(path, ".data") : absl::StrCat(path, ".", number, ".data");
    ABSL_RETURN_IF_ERROR(CheckSpares(copy, files));
    ABSL_ASSIGN_OR_RETURN(AtomicFileWriter writer, StartCopy(files[number], copy));
    copies.push_back(std::move(writer));
    for (onnx::StringStringEntryProto* entry : entries) {
      entry->set_value(fs::path(copy).filename().string());
    }
  }
  return copies;
}

}  // namespace

absl::Status CheckSpares(const std::string& path, absl::Span<const std::string> model_files) {
  for (const std::string& file : model_files) {
    if (std::error_code error; !fs::equivalent(path, file, error)) continue;
    return Invalid("writing ", path,
                   " would overwrite a file of the plan's model; choose another path");
  }
  return absl::OkStatus();
}

absl::StatusOr<onnx::ModelProto> ReadSourceModel(const proto::Plan& plan, const std::string& path) {
  if (!plan.has_model_file()) {
    return Invalid("the plan does not record its model's file; compile it again from an ONNX file");
  }
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) {
    return Appended(Within(file.status(), "the export is a copy of the plan's model"),
                    "; say where it is with --model");
  }
  const std::string_view bytes = file->contents();
  if (std::ssize(bytes) != plan.model_file().file_bytes() ||
      Fingerprint(bytes) != plan.model_file().fingerprint()) {
    return Invalid(path,
                   " is not the file that the plan was compiled from; compile it again, or name "
                   "the original with --model");
  }
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes) || model.graph().output().empty()) {
    return Invalid("the plan's model, ", path,
                   ", is a Program, and only an ONNX file can take ONNX's annotations; use --to "
                   "job, which keeps the layout");
  }
  return model;
}

absl::Status WriteModelCopy(const plan::Plan& plan, onnx::ModelProto& model,
                            const std::string& source_path, const std::string& path) {
  const Locations locations = FindLocations(model);
  std::vector<std::string> files;
  for (const auto& [location, entries] : locations) {
    const absl::StatusOr<proto::FileRange> range = LocateWeights(source_path, location, 0, 0);
    if (!range.ok()) return Within(range.status(), source_path);
    files.emplace_back(range->path());
  }
  files.push_back(source_path);
  ABSL_RETURN_IF_ERROR(CheckSpares(path, files));
  ABSL_RETURN_IF_ERROR(CheckWeightsUnchanged(plan, files));

  std::vector<AtomicFileWriter> writers;
  if (!ShareFolder(source_path, path)) {
    ABSL_ASSIGN_OR_RETURN(writers, MoveData(locations, files, path));
  }
  if (model.ByteSizeLong() > std::numeric_limits<int>::max()) {
    return Invalid(
        "with its annotations the model would exceed ONNX's 2 GiB; save its weights as external "
        "data, and compile it again");
  }
  ABSL_ASSIGN_OR_RETURN(AtomicFileWriter writer, AtomicFileWriter::Create(path));
  ABSL_RETURN_IF_ERROR(writer.Append(model.SerializeAsString()));
  // The model comes last, so that it never names data that is not there.
  writers.push_back(std::move(writer));
  for (AtomicFileWriter& each : writers) ABSL_RETURN_IF_ERROR(std::move(each).Commit());
  return absl::OkStatus();
}

}  // namespace apcc::exporting
