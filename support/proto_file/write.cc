#include <algorithm>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/type_resolver_util.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/proto_file/proto_file.h"

namespace apcc {
namespace {

namespace pb = google::protobuf;

// By way of the binary, whose maps are sorted; a message's own are in no fixed order.
absl::StatusOr<std::string> ToJson(const pb::Message& message) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, DeterministicBytes(message));
  const std::unique_ptr<pb::util::TypeResolver> resolver(
      pb::util::NewTypeResolverForDescriptorPool("", message.GetDescriptor()->file()->pool()));
  std::string text;
  ABSL_RETURN_IF_ERROR(pb::json::BinaryToJsonString(
      resolver.get(), absl::StrCat("/", message.GetTypeName()), bytes, &text,
      {.add_whitespace = true,
       .preserve_proto_field_names = true,
       .unquote_int64_if_possible = true}));
  return text;
}

absl::StatusOr<std::string> ToText(const pb::Message& message) {
  pb::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  if (!printer.PrintToString(message, &text)) return absl::InternalError("cannot print a message");
  return text;
}

absl::StatusOr<std::string> Encode(std::string_view path, const pb::Message& message) {
  if (path.ends_with(".json")) return ToJson(message);
  if (path.ends_with(".txtpb") || path.ends_with(".textproto") || path.ends_with(".pbtxt")) {
    return ToText(message);
  }
  return DeterministicBytes(message);
}

}  // namespace

absl::StatusOr<std::string> DeterministicBytes(const pb::Message& message) {
  std::string bytes;
  {
    pb::io::StringOutputStream stream(&bytes);
    pb::io::CodedOutputStream output(&stream);
    output.SetSerializationDeterministic(true);
    if (!message.SerializeToCodedStream(&output)) {
      return Invalid("the ", message.GetDescriptor()->name(),
                     " is above Protobuf's limit of 2 GiB");
    }
  }
  return bytes;
}

absl::Status WriteProtoFile(const std::string& path, const pb::Message& message) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, Encode(path, message));
  return WriteFileAtomically(path, bytes);
}

absl::Status WriteProtoFileVersionLast(const std::string& path, const pb::Message& message) {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, Encode(path, message));
  const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByName("format_version");
  const std::unique_ptr<pb::Message> version(message.New());
  version->GetReflection()->SetInt32(version.get(), field,
                                     message.GetReflection()->GetInt32(message, field));
  // In binary and text, the version is field 1, and so comes first. JSON's braces show a cut.
  ABSL_ASSIGN_OR_RETURN(const std::string first, Encode(path, *version));
  if (!path.ends_with(".json") && bytes.starts_with(first)) {
    std::ranges::rotate(bytes, bytes.begin() + std::ssize(first));
  }
  return WriteFileAtomically(path, bytes);
}

}  // namespace apcc
