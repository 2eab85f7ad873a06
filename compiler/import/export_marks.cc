#include "compiler/import/export_marks.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/torch_metadata.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using google::protobuf::Struct;

constexpr std::string_view kAliases = "apcc.aliases";
constexpr std::string_view kFrozen = "apcc.frozen";
constexpr std::string_view kUpdates = "apcc.updates";

absl::Status Damaged(std::string_view key, std::string_view why) {
  return Invalid("the metadata ", key, " ", why, "; export the model again");
}

absl::StatusOr<Struct> ReadObject(const onnx::ModelProto& file, std::string_view key) {
  const std::string_view text = Metadata(file, key);
  Struct object;
  if (!text.empty() && !google::protobuf::json::JsonStringToMessage(text, &object).ok()) {
    return Damaged(key, "is not a JSON object");
  }
  return object;
}

}  // namespace

absl::StatusOr<ExportMarks> ReadExportMarks(const onnx::ModelProto& file) {
  ExportMarks marks;
  const std::string_view version = Metadata(file, kExportVersionKey);
  if (version.empty()) return marks;
  if (version != "1") {
    return absl::UnimplementedError(absl::StrCat("apcc.export wrote it in format ", Quoted(version),
                                                 ", and this apcc reads only 1; use a newer apcc"));
  }
  ABSL_ASSIGN_OR_RETURN(const Struct aliases, ReadObject(file, kAliases));
  for (const auto& [name, list] : aliases.fields()) {
    if (!list.has_list_value()) return Damaged(kAliases, "holds something other than lists");
    for (const auto& alias : list.list_value().values()) {
      if (alias.string_value().empty())
        return Damaged(kAliases, "lists something other than names");
      marks.aliases[name].push_back(alias.string_value());
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Struct updates, ReadObject(file, kUpdates));
  for (const auto& [name, output] : updates.fields()) marks.updates[name] = output.string_value();
  ABSL_ASSIGN_OR_RETURN(const Struct frozen, ReadObject(file, kFrozen));
  if (const auto list = frozen.fields().find("parameters"); list != frozen.fields().end()) {
    for (const auto& name : list->second.list_value().values()) {
      if (name.string_value().empty()) return Damaged(kFrozen, "lists something other than names");
      marks.frozen.push_back(name.string_value());
    }
  }
  return marks;
}

absl::Status ApplyExportMarks(const ExportMarks& marks, proto::Program& program) {
  absl::flat_hash_map<std::string_view, proto::Parameter*> parameters;
  for (proto::Parameter& parameter : *program.mutable_parameters()) {
    parameters[parameter.name()] = &parameter;
  }
  const auto find = [&](std::string_view key,
                        std::string_view name) -> absl::StatusOr<proto::Parameter*> {
    if (const auto found = parameters.find(name); found != parameters.end()) return found->second;
    return Damaged(key, absl::StrCat("names ", Quoted(name), ", which is no weight of the model"));
  };

  for (const auto& [name, aliases] : marks.aliases) {
    ABSL_ASSIGN_OR_RETURN(proto::Parameter * parameter, find(kAliases, name));
    parameter->mutable_aliases()->Assign(aliases.begin(), aliases.end());
  }
  const absl::flat_hash_set<std::string> outputs(program.outputs().begin(),
                                                 program.outputs().end());
  absl::flat_hash_set<std::string_view> next_values;
  for (const auto& [name, output] : marks.updates) {
    ABSL_ASSIGN_OR_RETURN(proto::Parameter * buffer, find(kUpdates, name));
    if (!outputs.contains(output)) {
      return Damaged(kUpdates, absl::StrCat("gives ", Quoted(name), " the value ", Quoted(output),
                                            ", which is no output of the model"));
    }
    buffer->set_buffer(true);
    buffer->set_next(output);
    next_values.insert(output);
  }
  google::protobuf::erase_if(*program.mutable_outputs(),
                             [&](std::string_view name) { return next_values.contains(name); });
  return absl::OkStatus();
}

std::vector<std::string> RestoreFrozenParameters(const ExportMarks& marks,
                                                 proto::Program& program) {
  const absl::flat_hash_set<std::string_view> frozen(marks.frozen.begin(), marks.frozen.end());
  std::vector<std::string> restored;
  for (proto::Parameter& parameter : *program.mutable_parameters()) {
    // One that the model updates itself, such as a teacher's moving average, stays a buffer.
    if (!frozen.contains(parameter.name()) || !parameter.next().empty()) continue;
    parameter.set_buffer(false);
    restored.push_back(parameter.name());
  }
  return restored;
}

}  // namespace apcc
