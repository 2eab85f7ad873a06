#include "compiler/estimate/value_names.h"

#include "absl/strings/str_cat.h"

namespace apcc {
namespace {

// Exporters tell like values apart by a counter that the first lacks: "linear", "linear_1". Puts
// `mark` in its place, which is before any ":backward".
std::string ReplaceCounter(std::string_view name, std::string_view mark) {
  const std::string_view own = name.substr(0, name.rfind(':'));
  const size_t other = own.find_last_not_of("0123456789");
  const bool counts =
      other != std::string_view::npos && other + 1 < own.size() && own[other] == '_';
  return absl::StrCat(counts ? own.substr(0, other) : own, mark, name.substr(own.size()));
}

}  // namespace

ValueNames::ValueNames(const proto::Plan& plan) {
  for (const proto::ValueLayout& value : plan.values()) {
    if (value.names().empty()) continue;
    const proto::Origin& origin = plan.origins(value.origin());
    results_.try_emplace({origin.name(), origin.module()}, value.names(0));
  }
}

std::string ValueNames::Of(const HeldValue& value) const {
  const auto found = value.tensor ? results_.end() : results_.find({value.name, value.module});
  const std::string_view name = found == results_.end() ? value.name : found->second;
  if (value.is_gradient) return absl::StrCat(name, ":gradient");
  const bool is_backward = !value.tensor && value.made_in == StepPart::kBackward;
  return absl::StrCat(name, is_backward ? ":backward" : "");
}

ValueFamily::Key ValueFamily::KeyOf(std::string_view name, std::string_view module) {
  return {NameFamily::KeyOf(ReplaceCounter(name, "")), NameFamily::KeyOf(module)};
}

void ValueFamily::Add(std::string_view name, std::string_view module) {
  const std::string stem = ReplaceCounter(name, "");
  stems_.Add(stem);
  modules_.Add(module);
  if (first_.empty()) first_ = name;
  has_other_names_ = has_other_names_ || name != first_;
  has_counters_ = has_counters_ || stem != name;
}

std::string ValueFamily::Name() const {
  if (!has_other_names_) return first_;
  return has_counters_ ? ReplaceCounter(stems_.Text(), "*") : stems_.Text();
}

}  // namespace apcc
