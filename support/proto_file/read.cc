#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/text_format.h"
#include "support/errors.h"
#include "support/file_limit.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/proto_file/enum_prefixes.h"
#include "support/proto_file/proto_file.h"
#include "support/proto_file/strict_text.h"
#include "support/proto_file/survey.h"
#include "support/proto_file/text_encoding.h"
#include "support/proto_file/tokens.h"

namespace apcc {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kVersionField = "format_version";
constexpr size_t kMaxCauseLength = 300;

// Protobuf's complaint about a text proto, with advice for the commonest slips.
std::string WithAdvice(std::string_view complaint) {
  if (complaint.ends_with('.')) complaint.remove_suffix(1);
  const std::vector<std::string_view> parts = absl::StrSplit(complaint, '"');
  std::string cause(complaint);
  if (!cause.empty()) cause[0] = absl::ascii_tolower(cause[0]);
  if (cause.ends_with("got: ")) return cause + "the end of the file";
  if (parts.size() < 4) return cause;
  if (absl::StrContains(parts[0], "enumeration value")) {
    const bool has_small_letters = parts[1] != absl::AsciiStrToUpper(parts[1]);
    return has_small_letters ? cause + "; such values are written in capitals" : cause;
  }
  const pb::Descriptor* type =
      pb::DescriptorPool::generated_pool()->FindMessageTypeByName(parts[1]);
  if (type == nullptr || !absl::StrContains(parts[2], "no field")) return cause;
  std::vector<std::string> fields;
  fields.reserve(type->field_count());
  for (int i = 0; i < type->field_count(); ++i) fields.emplace_back(type->field(i)->name());
  return absl::StrCat(type->name(), " has no field ", Quoted(parts[3]),
                      DidYouMean(parts[3], fields, kTypoEdits));
}

class FirstFault : public pb::io::ErrorCollector {
 public:
  void RecordError(int line, pb::io::ColumnNumber column, std::string_view message) override {
    if (!fault_.cause.empty()) return;
    fault_ = {line < 0 ? "" : absl::StrCat(line + 1, ":", column + 1), WithAdvice(message)};
  }
  const TextFault& fault() const { return fault_; }

 private:
  TextFault fault_;
};

// Protobuf words most faults as "invalid JSON in TYPE @ PATH, near LINE:COLUMN (offset N): CAUSE",
// with spaces added at random. The others quote a value, or concern the end of the text.
TextFault JsonFault(std::string_view complaint, std::string_view json) {
  const std::string text = absl::StrJoin(absl::StrSplit(complaint, ' ', absl::SkipEmpty()), " ");
  constexpr std::string_view kNear = "near ";
  const size_t near = text.find(kNear);
  const size_t offset = text.find(" (offset", near);
  if (const size_t end = text.find("): ", offset); end != std::string::npos) {
    return {text.substr(near + kNear.size(), offset - near - kNear.size()), text.substr(end + 3)};
  }
  const std::vector<std::string_view> parts = absl::StrSplit(text, '\'');
  size_t at = std::string_view::npos;
  if (parts.size() == 3) at = json.find(absl::StrCat("\"", parts[1], "\""));
  if (text.ends_with("EOF")) at = absl::StripTrailingAsciiWhitespace(json).size();
  if (at == std::string_view::npos) return {"", text};
  return {LineAt(json, at), text};
}

std::optional<TextFault> ParseText(std::string_view text, bool skip_unknown, pb::Message& message) {
  if (absl::StripLeadingAsciiWhitespace(text).starts_with('{')) {
    const absl::Status status = pb::json::JsonStringToMessage(
        text, &message,
        {.ignore_unknown_fields = skip_unknown, .case_insensitive_enum_parsing = true});
    if (status.ok()) return std::nullopt;
    return JsonFault(status.message(), text);
  }
  FirstFault first;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&first);
  parser.AllowUnknownField(skip_unknown);
  parser.SetRecursionLimit(kMaxNesting);
  if (parser.ParseFromString(text, &message)) return std::nullopt;
  return first.fault();
}

std::optional<TextFault> ParseWithShortEnums(std::string_view text, pb::Message& message) {
  std::optional<TextFault> fault = ParseText(text, /*skip_unknown=*/false, message);
  if (!fault) return std::nullopt;
  const std::string spelled = WithEnumPrefixes(text, *message.GetDescriptor()->file());
  if (spelled == text) return fault;
  message.Clear();
  return ParseText(spelled, /*skip_unknown=*/false, message);
}

int VersionOf(const pb::Message& message) {
  const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(kVersionField);
  CHECK(field != nullptr) << message.GetTypeName() << " has no " << kVersionField;
  return message.GetReflection()->GetInt32(message, field);
}

// Reads the text as a message that has a version and nothing else, so that no other field, known
// or not, is in the way.
int VersionInText(std::string_view text) {
  pb::FileDescriptorProto file;
  file.set_name("version.proto");
  pb::DescriptorProto* type = file.add_message_type();
  type->set_name("Version");
  pb::FieldDescriptorProto* field = type->add_field();
  field->set_name(kVersionField);
  field->set_number(1);
  field->set_type(pb::FieldDescriptorProto::TYPE_INT32);
  pb::DescriptorPool pool;
  pb::DynamicMessageFactory factory;
  const std::unique_ptr<pb::Message> message(
      factory.GetPrototype(pool.BuildFile(file)->message_type(0))->New());
  // A version that comes before a fault still counts.
  ParseText(text, /*skip_unknown=*/true, *message);
  return VersionOf(*message);
}

// A newer format adds fields, but never changes how an old one is written. A file that does is of
// another kind, such as an ONNX model, whose first field is a version too.
bool ParseBinary(std::string_view bytes, pb::Message& message) {
  if (!message.ParseFromString(bytes)) return false;
  const pb::UnknownFieldSet& unknown = message.GetReflection()->GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    if (message.GetDescriptor()->FindFieldByNumber(unknown.field(i).number()) != nullptr) {
      return false;
    }
  }
  return true;
}

// Returns whether there were any.
bool DropUnknownFields(pb::Message& message) {
  const size_t bytes = message.ByteSizeLong();
  message.DiscardUnknownFields();
  return message.ByteSizeLong() != bytes;
}

// Where `bytes` are text but for a few control characters, the offset of the first.
std::optional<size_t> FindStrayControl(std::string_view bytes) {
  constexpr size_t kLeastText = 8;
  constexpr int64_t kTextPerControl = 50;
  const auto is_control = [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); };
  const size_t at = std::ranges::find_if(bytes, is_control) - bytes.begin();
  if (at < kLeastText || at == bytes.size()) return std::nullopt;
  const int64_t others = std::ranges::count_if(bytes, is_control) - 1;
  return others * kTextPerControl < std::ssize(bytes) ? std::optional(at) : std::nullopt;
}

std::string Expectation(const pb::Message& message) {
  return absl::StrCat("expected a ", message.GetDescriptor()->name());
}

absl::Status CheckIsNotForeign(std::string_view path, std::string_view start,
                               const pb::Message& message) {
  const std::string advice = Expectation(message);
  ABSL_RETURN_IF_ERROR(RefuseForeignFile(path, start, advice));
  if (!IsSafetensors(start)) return absl::OkStatus();
  return Invalid(Quoted(path), " is a safetensors file; ", advice);
}

}  // namespace

absl::Status ParseProtoFile(std::string_view bytes, std::string_view path, int newest_version,
                            pb::Message& message) {
  const std::string_view kind = message.GetDescriptor()->name();
  auto refuse = [&](const auto&... parts) {
    return Invalid(Printable(absl::StrCat(path, parts...)));
  };
  auto check_version = [&](int version) {
    if (version >= 0 && version <= newest_version) return absl::OkStatus();
    return refuse(" is a ", kind, " of format version ", version, "; this apcc reads up to ",
                  newest_version);
  };

  message.Clear();
  ABSL_RETURN_IF_ERROR(RefuseLfsPointer(path, bytes));
  if (std::optional<std::string> text = DecodeText(bytes)) {
    if (absl::StripAsciiWhitespace(*text).empty()) return refuse(" is empty; expected a ", kind);
    std::string strict;
    std::optional<TextFault> fault = MakeStrict(*text, strict);
    text = std::move(strict);
    if (!fault) fault = ParseWithShortEnums(*text, message);
    if (!fault) return check_version(VersionOf(message));
    // A short binary message can happen to be all printable.
    if (ParseBinary(bytes, message) && !DropUnknownFields(message)) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(check_version(VersionInText(*text)));
    return refuse(fault->place.empty() ? "" : ":", fault->place, ": not a valid ", kind, ": ",
                  fault->cause.substr(0, kMaxCauseLength));
  }
  if (ParseBinary(bytes, message)) {
    ABSL_RETURN_IF_ERROR(check_version(VersionOf(message)));
    if (!DropUnknownFields(message)) return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(CheckIsNotForeign(path, bytes, message));
  ABSL_RETURN_IF_ERROR(CheckBinaryNesting(path, bytes, *message.GetDescriptor()));
  if (const std::optional<size_t> at = FindStrayControl(bytes)) {
    return refuse(":", LineAt(bytes, *at), ": not a valid ", kind,
                  ": it has the control character ", bytes.substr(*at, 1));
  }
  return refuse(" is not a ", kind, "; it is another kind of file, or it is damaged or cut short");
}

absl::Status ReadProtoFile(const std::string& path, int newest_version, pb::Message& message) {
  const std::string kind = absl::StrCat("a ", message.GetDescriptor()->name());
  return ReadProtoFileWithin(path, {kind, kMaxProtoBytes}, newest_version, message);
}

absl::Status ReadProtoFileWithin(const std::string& path, const FileLimit& limit,
                                 int newest_version, pb::Message& message) {
  // Before it is read, since such files are often huge.
  ABSL_RETURN_IF_ERROR(RefuseForeignFile(path, FirstBytesOf(path), Expectation(message)));
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFileWithin(path, limit));
  return ParseProtoFile(bytes, path, newest_version, message);
}

}  // namespace apcc
