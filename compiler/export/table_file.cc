#include "compiler/export/table_file.h"

#include <cstdint>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace apcc::exporting {
namespace {

using Spell = std::string (*)(const Json& scalar);

// Python reads all of JSON's escapes, but does not join a pair of surrogates.
std::string WithoutSurrogates(std::string_view text) {
  constexpr size_t kEscape = std::string_view("\\u0000").size();
  std::string result;
  while (!text.empty()) {
    uint32_t high = 0;
    uint32_t low = 0;
    size_t length = text.front() == '\\' ? 2 : 1;
    if (text.starts_with("\\u") && absl::SimpleHexAtoi(text.substr(2, 4), &high) &&
        (high & 0xFC00) == 0xD800 && absl::SimpleHexAtoi(text.substr(kEscape + 2, 4), &low)) {
      absl::StrAppendFormat(&result, "\\U%08x", 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
      length = 2 * kEscape;
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return result;
}

std::string PythonScalar(const Json& scalar) {
  if (scalar.is_null()) return "None";
  if (scalar.is_boolean()) return scalar.get<bool>() ? "True" : "False";
  return WithoutSurrogates(JsonLine(scalar));
}

// Each item of the outer `levels` takes a line.
std::string Text(const Json& value, Spell spell, int levels, const std::string& indent = "") {
  if (!value.is_structured()) return spell(value);
  const std::string inner = indent + "    ";
  std::vector<std::string> items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    items.push_back(absl::StrCat(value.is_object() ? spell(Json(item.key())) + ": " : "",
                                 Text(*item, spell, levels - 1, inner)));
  }
  const std::string body =
      levels > 0 && !items.empty()
          ? absl::StrCat("\n", inner, absl::StrJoin(items, ",\n" + inner), "\n", indent)
          : absl::StrJoin(items, ", ");
  return value.is_object() ? absl::StrCat("{", body, "}") : absl::StrCat("[", body, "]");
}

}  // namespace

std::string JsonText(const Json& tables) { return Text(tables, JsonLine, 2) + "\n"; }

std::string PythonText(const Json& tables, std::string_view python) {
  constexpr std::string_view kBegin = "# BEGIN TABLES\n";
  constexpr std::string_view kEnd = "# END TABLES\n";
  std::vector<std::string> assignments;
  for (auto table = tables.begin(); table != tables.end(); ++table) {
    assignments.push_back(absl::StrCat(absl::AsciiStrToUpper(table.key()), " = ",
                                       Text(*table, PythonScalar, 1), "\n"));
  }
  return absl::StrCat(python.substr(0, python.find(kBegin)), absl::StrJoin(assignments, "\n"),
                      python.substr(python.find(kEnd) + kEnd.size()));
}

}  // namespace apcc::exporting
