#include "support/proto_file/compact_text.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"

namespace apcc {
namespace {

namespace pb = google::protobuf;

using Lines = std::vector<std::string>;

constexpr size_t kColumns = 100;
constexpr std::string_view kIndent = "  ";

// `index` is -1 in a field that is not repeated.
std::string ScalarText(const pb::Message& message, const pb::FieldDescriptor& field, int index) {
  pb::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintFieldValueToString(message, &field, index, &text);
  return text;
}

Lines ListLines(const pb::Message& message, const pb::FieldDescriptor& field, size_t indent) {
  Lines values;
  for (int i = 0; i < message.GetReflection()->FieldSize(message, &field); ++i) {
    values.push_back(ScalarText(message, field, i));
  }
  const std::string line = absl::StrCat(field.name(), ": [", absl::StrJoin(values, ", "), "]");
  if (indent + line.size() <= kColumns) return {line};
  Lines lines = {absl::StrCat(field.name(), ": [")};
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string item = absl::StrCat(values[i], i + 1 < values.size() ? "," : "");
    if (i > 0 && indent + lines.back().size() + item.size() < kColumns) {
      absl::StrAppend(&lines.back(), " ", item);
    } else {
      lines.push_back(absl::StrCat(kIndent, item));
    }
  }
  lines.emplace_back("]");
  return lines;
}

Lines FieldLines(const pb::Message& message, size_t indent);

Lines MessageLines(std::string_view name, const pb::Message& message, size_t indent) {
  const Lines fields = FieldLines(message, indent + kIndent.size());
  if (fields.empty()) return {absl::StrCat(name, " {}")};
  const std::string line = absl::StrCat(name, " { ", absl::StrJoin(fields, " "), " }");
  if (indent + line.size() <= kColumns) return {line};
  Lines lines = {absl::StrCat(name, " {")};
  for (const std::string& field : fields) lines.push_back(absl::StrCat(kIndent, field));
  lines.emplace_back("}");
  return lines;
}

// Those of each value.
std::vector<Lines> ValueLines(const pb::Message& message, const pb::FieldDescriptor& field,
                              size_t indent) {
  const pb::Reflection& reflection = *message.GetReflection();
  if (field.message_type() == nullptr) {
    if (field.is_repeated()) return {ListLines(message, field, indent)};
    return {{absl::StrCat(field.name(), ": ", ScalarText(message, field, -1))}};
  }
  if (!field.is_repeated()) {
    return {MessageLines(field.name(), reflection.GetMessage(message, &field), indent)};
  }
  std::vector<Lines> values(reflection.FieldSize(message, &field));
  for (int i = 0; i < std::ssize(values); ++i) {
    values[i] =
        MessageLines(field.name(), reflection.GetRepeatedMessage(message, &field, i), indent);
  }
  // A map has no order of its own.
  if (field.is_map()) std::ranges::sort(values);
  return values;
}

Lines FieldLines(const pb::Message& message, size_t indent) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  Lines lines;
  for (const pb::FieldDescriptor* field : fields) {
    for (const Lines& value : ValueLines(message, *field, indent)) {
      lines.insert(lines.end(), value.begin(), value.end());
    }
  }
  return lines;
}

}  // namespace

std::string CompactText(const pb::Message& message) {
  std::string text;
  for (const std::string& line : FieldLines(message, 0)) absl::StrAppend(&text, line, "\n");
  return text;
}

}  // namespace apcc
