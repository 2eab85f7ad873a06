#include "runtime/weights_renaming.h"

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

struct Rule {
  std::string_view text;
  std::string_view from;
  // What stands before, between and after the stars.
  std::vector<std::string_view> from_parts;
  std::vector<std::string_view> to_parts;
  // The first name that it has made, and whether the model has any.
  std::optional<std::string> example;
  bool is_useful = false;

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return Invalid("--rename-weights ", Quoted(text), parts...);
  }

  std::optional<std::string> Apply(std::string_view name) const {
    if (!MatchesGlob(from, name)) return std::nullopt;
    std::string renamed(to_parts.front());
    name.remove_prefix(from_parts.front().size());
    for (size_t i = 1; i < from_parts.size(); ++i) {
      const std::string_view part = from_parts[i];
      const size_t matched =
          i + 1 < from_parts.size() ? name.find(part) : name.size() - part.size();
      absl::StrAppend(&renamed, name.substr(0, matched), to_parts[i]);
      name.remove_prefix(matched + part.size());
    }
    return renamed;
  }
};

absl::StatusOr<Rule> Parse(std::string_view text) {
  Rule rule{text};
  const std::vector<std::string_view> sides = absl::StrSplit(text, '=');
  if (sides.size() != 2 || sides[0].empty() || sides[1].empty()) {
    return rule.Error(" is not FROM=TO, as in 'transformer.*=model.*'");
  }
  rule.from = sides[0];
  rule.from_parts = absl::StrSplit(sides[0], '*');
  rule.to_parts = absl::StrSplit(sides[1], '*');
  if (rule.from_parts.size() == rule.to_parts.size()) return rule;
  return rule.Error(" needs the same number of * on both sides");
}

absl::Status Rename(absl::Span<Rule> rules, const std::set<std::string>& model_names,
                    WeightsSource& source) {
  std::map<std::string, StoredWeight> renamed;
  for (const auto& [old_name, weight] : source.tensors) {
    std::string name = old_name;
    for (Rule& rule : rules) {
      std::optional<std::string> result = rule.Apply(old_name);
      if (!result) continue;
      if (!rule.example) rule.example = result;
      if (!model_names.contains(*result)) continue;
      rule.is_useful = true;
      name = *std::move(result);
    }
    if (const auto [place, is_new] = renamed.try_emplace(name, weight); !is_new) {
      return Invalid("after --rename-weights, both ", place->second.Where(), " and ",
                     weight.Where(), " are named ", Quoted(name));
    }
  }
  source.tensors = std::move(renamed);
  return absl::OkStatus();
}

}  // namespace

absl::Status RenameWeights(absl::Span<const std::string> rules,
                           absl::Span<const std::string> model_names,
                           absl::Span<WeightsSource> sources) {
  std::vector<Rule> parsed;
  for (const std::string& text : rules) {
    ABSL_ASSIGN_OR_RETURN(Rule rule, Parse(text));
    if (sources.empty()) return rule.Error(" needs --weights");
    parsed.push_back(std::move(rule));
  }
  const std::set<std::string> known(model_names.begin(), model_names.end());
  std::vector<std::string> stored_names;
  for (WeightsSource& source : sources) {
    for (const auto& [name, weight] : source.tensors) stored_names.push_back(name);
    ABSL_RETURN_IF_ERROR(Rename(absl::MakeSpan(parsed), known, source));
  }
  for (const Rule& rule : parsed) {
    if (!rule.example) {
      return rule.Error(" matches no tensor of --weights", DidYouMean(rule.from, stored_names));
    }
    if (!rule.is_useful) {
      return rule.Error(" gives only names that the model lacks, such as ", Quoted(*rule.example),
                        DidYouMean(*rule.example, model_names));
    }
  }
  return absl::OkStatus();
}

}  // namespace apcc::runtime
