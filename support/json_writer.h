// Writes JSON as it goes, for a trace: its hundreds of thousands of events would take several times
// the memory as a tree. All other JSON is built with support/json.h.
//
//   JsonWriter json;
//   json.Object([&] {
//     json.Field("rank", 3);
//     json.Key("times").Array([&] { json.Value(0.5); });
//   });
#ifndef APCC_SUPPORT_JSON_WRITER_H_
#define APCC_SUPPORT_JSON_WRITER_H_

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"

namespace apcc {

class JsonWriter {
 public:
  void Object(absl::FunctionRef<void()> write_fields);
  void Array(absl::FunctionRef<void()> write_values);
  // `key` must need no escapes.
  JsonWriter& Key(std::string_view key);

  // As PrintableJsonLine gives it.
  void Value(std::string_view text);
  // In the fewest digits that give the same number back. Null if it is not finite.
  void Value(double number);
  template <std::integral Integer>
  void Value(Integer number) {
    if constexpr (std::same_as<Integer, bool>) {
      Literal(number ? "true" : "false");
    } else {
      Literal(std::to_string(number));
    }
  }

  template <typename T>
  void Field(std::string_view key, const T& value) {
    Key(key).Value(value);
  }
  template <typename Range>
  void Values(const Range& values) {
    Array([&] {
      for (const auto& value : values) Value(value);
    });
  }

  // The next value starts a line.
  void BreakLine() { breaks_line_ = true; }
  std::string Finish() && { return std::move(text_); }

 private:
  void Literal(std::string_view json);
  void Separate();
  void Enclose(char open, absl::FunctionRef<void()> write, char close);

  std::string text_;
  bool needs_comma_ = false;
  bool breaks_line_ = false;
};

}  // namespace apcc

#endif  // APCC_SUPPORT_JSON_WRITER_H_
