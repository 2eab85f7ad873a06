#include "compiler/freeze.h"

#include <string_view>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "passes/autodiff/trained.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Patterns = google::protobuf::RepeatedPtrField<std::string>;
using NameSet = absl::flat_hash_set<std::string_view>;

// Finds weights by any of their names, and gives their first names.
class WeightIndex {
 public:
  explicit WeightIndex(const proto::Program& program) {
    for (const proto::Parameter& parameter : program.parameters()) {
      // No flag stops the model's own update of a buffer, so none may seem to.
      if (!parameter.next().empty()) continue;
      first_names_[parameter.name()] = parameter.name();
      for (const std::string& alias : parameter.aliases()) first_names_[alias] = parameter.name();
    }
  }

  absl::StatusOr<std::vector<std::string_view>> Find(std::string_view flag,
                                                     std::string_view pattern) const {
    std::vector<std::string_view> found;
    // An export lists each of its frozen parameters by name, and may have thousands.
    if (absl::StrContains(pattern, '*')) {
      for (const auto& [name, first] : first_names_) {
        if (MatchesGlob(pattern, name)) found.push_back(first);
      }
    } else if (const auto entry = first_names_.find(pattern); entry != first_names_.end()) {
      found.push_back(entry->second);
    }
    if (!found.empty()) return found;
    std::vector<std::string> names;
    names.reserve(first_names_.size());
    for (const auto& entry : first_names_) names.emplace_back(entry.first);
    absl::c_sort(names);
    return Invalid(flag, " ", Quoted(pattern), " matches no parameter", DidYouMean(pattern, names));
  }

  absl::StatusOr<NameSet> FindAll(std::string_view flag, const Patterns& patterns) const {
    NameSet all;
    for (const std::string& pattern : patterns) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<std::string_view> found, Find(flag, pattern));
      all.insert(found.begin(), found.end());
    }
    return all;
  }

 private:
  absl::flat_hash_map<std::string_view, std::string_view> first_names_;
};

std::string TrainsNothing(std::string_view pattern) {
  return absl::StrCat("--train-only ", Quoted(pattern),
                      " trains nothing: what it matches is frozen by --freeze, was exported with "
                      "requires_grad=False, is a buffer, or has no gradient from the loss");
}

}  // namespace

absl::Status SelectTrained(const proto::Program& program, const proto::Job& job, ProgramOp step,
                           std::vector<std::string>& notes) {
  MarkTrained(step);
  if (job.freeze().empty() && job.train_only().empty()) return absl::OkStatus();
  const WeightIndex index(program);
  ABSL_ASSIGN_OR_RETURN(const NameSet frozen, index.FindAll("--freeze", job.freeze()));
  ABSL_ASSIGN_OR_RETURN(const NameSet chosen, index.FindAll("--train-only", job.train_only()));

  NameSet trained;
  bool froze = false;
  for (StateOp state : step.getOps<StateOp>()) {
    if (!state->hasAttr(kTrainedAttr)) continue;
    const std::string_view name = state.getName();
    if (frozen.contains(name) || (!chosen.empty() && !chosen.contains(name))) {
      state->removeDiscardableAttr(kTrainedAttr);
      froze = true;
    } else {
      trained.insert(name);
    }
  }
  if (trained.empty()) {
    if (!froze) return absl::OkStatus();
    if (!chosen.empty()) return Invalid(TrainsNothing(job.train_only(0)));
    return Invalid(
        "every parameter that reaches the loss is frozen, so there is nothing to train; narrow "
        "--freeze, or leave out --optimizer for inference");
  }
  for (const std::string& pattern : job.train_only()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string_view> found,
                          index.Find("--train-only", pattern));
    if (absl::c_none_of(found, [&](std::string_view name) { return trained.contains(name); })) {
      notes.push_back(TrainsNothing(pattern));
    }
  }
  return absl::OkStatus();
}

}  // namespace apcc
