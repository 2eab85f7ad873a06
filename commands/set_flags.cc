#include "commands/set_flags.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

using Values = absl::Span<const std::pair<std::string, std::string>>;

absl::Status SetFlag(const Flag& flag, Values values) {
  const std::string_view name = LongName(flag);
  const int64_t count = std::ranges::count(values, name, &Values::value_type::first);
  if (count == 0 && flag.kind == Flag::Kind::kRequired) return Invalid(name, " is required");
  const bool repeats = flag.kind == Flag::Kind::kRepeated || flag.kind == Flag::Kind::kSwitch;
  if (count > 1 && !repeats) return Invalid(name, " is given more than once");
  for (const auto& [given, value] : values) {
    if (given != name) continue;
    if (flag.kind == Flag::Kind::kSwitch && !value.empty()) return Invalid(name, " takes no value");
    // A parser gives a flag whatever follows it, even another flag.
    if (name.starts_with('-') && value.starts_with("--")) return Invalid(name, " needs a value");
    if (const absl::Status status = flag.set(value); !status.ok()) {
      return Invalid(name, ": ", status.message());
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view LongName(const Flag& flag) {
  return std::string_view(flag.text.name).substr(flag.text.name.rfind(',') + 1);
}

absl::Status SetFlags(absl::Span<const FlagGroup> groups, Values values, std::string_view owner) {
  std::vector<std::string> known;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) known.emplace_back(LongName(flag));
  }
  for (const auto& [name, value] : values) {
    if (name.empty()) {
      return Invalid("unexpected argument ", Quoted(value),
                     "; a flag takes one value, and a pattern needs quotes");
    }
    if (std::ranges::count(known, name) > 0) continue;
    return Invalid(owner, " has no flag ", Quoted(name), DidYouMean(name, known, kTypoEdits));
  }
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) ABSL_RETURN_IF_ERROR(SetFlag(flag, values));
  }
  return absl::OkStatus();
}

}  // namespace apcc::cli
