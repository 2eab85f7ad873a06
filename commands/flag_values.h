// Values of flags that are one of a few words, or that are given for a pattern.
#ifndef APCC_COMMANDS_FLAG_VALUES_H_
#define APCC_COMMANDS_FLAG_VALUES_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "commands/flag.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {

template <typename Value>
using Choices = std::vector<std::pair<std::string_view, Value>>;

// In any case of letters.
template <typename Value>
absl::StatusOr<Value> ParseChoice(std::string_view text, const Choices<Value>& choices) {
  std::string words;
  for (const auto& [word, value] : choices) {
    if (absl::EqualsIgnoreCase(text, word)) return value;
    if (!words.empty()) words += word == choices.back().first ? " or " : ", ";
    words += word;
  }
  return Invalid(Quoted(text), " is not ", words);
}

// The help shows the words as its value.
template <typename Value>
Flag ChoiceFlag(std::string name, const Choices<Value>& choices, std::string help,
                std::optional<Value>& target) {
  std::string words;
  for (const auto& choice : choices)
    absl::StrAppend(&words, words.empty() ? "" : "|", choice.first);
  return {{std::move(name), std::move(words), std::move(help)},
          Flag::Kind::kOptional,
          [choices, &target](const std::string& text) -> absl::Status {
            ABSL_ASSIGN_OR_RETURN(target, ParseChoice(text, choices));
            return absl::OkStatus();
          }};
}

struct PatternValue {
  std::string_view pattern;
  std::string_view value;
};

// "GLOB=VALUE". A name may hold '=', and a value cannot.
inline std::optional<PatternValue> SplitPatternValue(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string_view::npos) return std::nullopt;
  return PatternValue{text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_FLAG_VALUES_H_
