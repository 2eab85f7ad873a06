#include "support/json_writer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "support/json.h"

namespace apcc {

void JsonWriter::Object(absl::FunctionRef<void()> write_fields) { Enclose('{', write_fields, '}'); }

void JsonWriter::Array(absl::FunctionRef<void()> write_values) { Enclose('[', write_values, ']'); }

JsonWriter& JsonWriter::Key(std::string_view key) {
  Separate();
  absl::StrAppend(&text_, "\"", key, "\":");
  return *this;
}

void JsonWriter::Value(std::string_view text) { Literal(PrintableJsonLine(text)); }

void JsonWriter::Value(double number) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  Literal(std::isfinite(number) ? std::string_view(digits.data(), end) : "null");
}

void JsonWriter::Literal(std::string_view json) {
  Separate();
  text_ += json;
  needs_comma_ = true;
}

void JsonWriter::Separate() {
  if (std::exchange(needs_comma_, false)) text_ += ',';
  if (std::exchange(breaks_line_, false)) text_ += '\n';
}

void JsonWriter::Enclose(char open, absl::FunctionRef<void()> write, char close) {
  Separate();
  text_ += open;
  write();
  text_ += close;
  needs_comma_ = true;
}

}  // namespace apcc
