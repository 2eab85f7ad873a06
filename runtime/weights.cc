#include "runtime/weights.h"

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/float_conversion.h"
#include "runtime/weights_renaming.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

absl::StatusOr<TensorView> ViewFor(const TensorSpec& tensor, const StoredWeight& weight) {
  ABSL_ASSIGN_OR_RETURN(TensorView stored, weight.file->Get(weight.name));
  if (stored.shape == tensor.shape && LoadsAs(stored.type, tensor.type)) return stored;
  return Invalid(weight.Where(), " is ", TypeName(stored.type, stored.shape),
                 ", but the plan needs ", TypeName(tensor.type, tensor.shape),
                 weight.name == tensor.name ? "" : " for " + Quoted(tensor.name),
                 "; convert it, or use the weights of this model");
}

bool AgreeIn(const std::optional<Region>& part, const TensorView& a, const TensorView& b) {
  bool agree = a.type == b.type;
  if (!part) return agree;
  const int64_t width = ByteWidth(a.type);
  ForEachStretch(*part, a.shape, [&](int64_t first, int64_t count) {
    agree = agree && a.bytes.substr(first * width, count * width) ==
                         b.bytes.substr(first * width, count * width);
  });
  return agree;
}

// The tensors under any of `names`, in the last source that has one.
std::vector<StoredWeight> FindCopies(absl::Span<const WeightsSource> sources,
                                     absl::Span<const std::string> names) {
  std::vector<StoredWeight> copies;
  for (auto source = sources.rbegin(); source != sources.rend() && copies.empty(); ++source) {
    for (const std::string& name : names) {
      if (source->tensors.contains(name)) copies.push_back(source->tensors.at(name));
    }
  }
  return copies;
}

}  // namespace

std::string ListSome(absl::Span<const std::string> names) {
  constexpr size_t kShown = 3;
  std::string text;
  for (const std::string& name : names.subspan(0, kShown)) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", Quoted(name));
  }
  if (names.size() > kShown) absl::StrAppend(&text, " and ", names.size() - kShown, " more");
  return text;
}

absl::StatusOr<GivenWeights> GivenWeights::Open(absl::Span<const std::string> paths,
                                                absl::Span<const std::string> renaming_rules,
                                                absl::Span<const std::string> model_names) {
  GivenWeights weights;
  weights.model_names_.assign(model_names.begin(), model_names.end());
  for (const std::string& path : paths) {
    ABSL_ASSIGN_OR_RETURN(WeightsSource source, WeightsSource::Open(path));
    weights.sources_.push_back(std::move(source));
  }
  ABSL_RETURN_IF_ERROR(
      RenameWeights(renaming_rules, model_names, absl::MakeSpan(weights.sources_)));
  return weights;
}

absl::StatusOr<std::shared_ptr<const Initializer>> GivenWeights::Claim(
    const TensorSpec& tensor, absl::Span<const std::string> aliases,
    const std::optional<Region>& own_part) {
  std::vector<std::string> names = {tensor.name};
  names.insert(names.end(), aliases.begin(), aliases.end());
  claimed_.insert(names.begin(), names.end());
  const std::vector<StoredWeight> copies = FindCopies(sources_, names);
  if (copies.empty()) {
    lacking_.push_back(tensor.name);
    return nullptr;
  }
  const StoredWeight& first = copies.front();
  ABSL_ASSIGN_OR_RETURN(const TensorView stored, ViewFor(tensor, first));
  for (const StoredWeight& copy : absl::MakeSpan(copies).subspan(1)) {
    ABSL_ASSIGN_OR_RETURN(const TensorView other, ViewFor(tensor, copy));
    const bool agree = AgreeIn(own_part, stored, other);
    first.file->mapping().Release(stored.bytes);
    copy.file->mapping().Release(other.bytes);
    if (agree) continue;
    return Invalid(copy.Where(), " differs from ", Quoted(first.name),
                   ", but the model ties them; keep only one");
  }
  if (stored.type != tensor.type) {
    (tensor.type == proto::F32 ? widened_ : rounded_).push_back(tensor.name);
  }
  return Converted(MappedInitializer(stored.type, stored.bytes, first.file->mapping()), stored.type,
                   tensor.type);
}

absl::StatusOr<std::vector<std::string>> GivenWeights::Review() const {
  std::vector<std::string> warnings;
  if (!lacking_.empty() && !sources_.empty()) {
    warnings.push_back(SayLacking(lacking_) + ", so the plan's values are used");
  }
  for (const WeightsSource& source : sources_) {
    std::vector<std::string> excess;
    for (const auto& [name, weight] : source.tensors) {
      if (!claimed_.contains(name)) excess.push_back(name);
    }
    if (excess.size() == source.tensors.size()) {
      return Invalid(Quoted(source.path), " matches no parameter of the plan: it has ",
                     excess.empty() ? "no tensors" : ListSome(excess), ", and the plan has ",
                     model_names_.empty() ? "no parameters" : ListSome(model_names_),
                     "; use the model's own names, or --rename-weights");
    }
    if (excess.empty()) continue;
    warnings.push_back(absl::StrCat(Quoted(source.path), " has ", ListSome(excess),
                                    ", which the plan does not use"));
  }
  return warnings;
}

std::vector<std::string> GivenWeights::Notes() const {
  std::vector<std::string> notes;
  if (!widened_.empty()) {
    notes.push_back(absl::StrCat("--weights has 16-bit floats for ", ListSome(widened_),
                                 ", which are widened to f32 exactly"));
  }
  if (!rounded_.empty()) {
    notes.push_back(absl::StrCat("the plan holds ", ListSome(rounded_),
                                 " in 16 bits, so those of --weights are rounded"));
  }
  return notes;
}

std::string GivenWeights::SayLacking(absl::Span<const std::string> names) const {
  std::vector<std::string> paths;
  paths.reserve(sources_.size());
  for (const WeightsSource& source : sources_) paths.push_back(source.path);
  return absl::StrCat(paths.size() > 1 ? "each of " : "", ListSome(paths), " lacks ",
                      ListSome(names));
}

}  // namespace apcc::runtime
