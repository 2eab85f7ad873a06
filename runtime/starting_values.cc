#include "runtime/starting_values.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/layout/region.h"
#include "runtime/launch/job.h"
#include "runtime/plan_tensors.h"
#include "runtime/weights.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

std::vector<std::string> WeightNames(const plan::Plan& plan) {
  std::vector<std::string> names;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (!IsWeight(tensor)) continue;
    for (std::string& name : NamesOf(tensor)) names.push_back(std::move(name));
  }
  return names;
}

// What this process holds of a tensor, if anything.
std::optional<Region> OwnPart(const Sharding& sharding, const launch::Job* job) {
  if (job == nullptr) return WholeRegion(sharding.shape());
  if (!sharding.mesh.Contains(job->rank())) return std::nullopt;
  return ShardRegion(sharding, sharding.mesh.CoordinatesOf(job->rank()));
}

absl::Status TakeFromFiles(const plan::Plan& plan, const launch::Job* job, GivenWeights& weights,
                           StartingValues& start) {
  const auto& tensors = plan.message().tensors();
  for (int i = 0; i < tensors.size(); ++i) {
    if (!IsWeight(tensors[i])) continue;
    const std::vector<std::string> names = NamesOf(tensors[i]);
    ABSL_ASSIGN_OR_RETURN(start.initializers[i],
                          weights.Claim(SpecOf(plan, tensors[i]), absl::MakeSpan(names).subspan(1),
                                        OwnPart(plan.shardings()[tensors[i].sharding()], job)));
  }
  start.notes = weights.Notes();
  ABSL_ASSIGN_OR_RETURN(start.warnings, weights.Review());
  return absl::OkStatus();
}

// Of the weights that no file has given values, fails on those that cannot do without, and notes
// those that start as apcc chose.
absl::Status ReviewRest(const plan::Plan& plan, const SessionOptions& options,
                        const GivenWeights& weights, StartingValues& start) {
  std::vector<std::string> missing;
  std::vector<std::string> chosen;
  const auto& tensors = plan.message().tensors();
  // A file with some of the parameters is a wrong checkpoint. One with only buffers is none.
  bool is_checkpoint = false;
  for (int i = 0; i < tensors.size(); ++i) {
    is_checkpoint |=
        start.initializers[i] != nullptr && tensors[i].role() == proto::Tensor::PARAMETER;
  }
  for (int i = 0; i < tensors.size(); ++i) {
    if (start.initializers[i] != nullptr || !IsWeight(tensors[i])) continue;
    const proto::TensorSource& source = tensors[i].source();
    if (source.kind_case() == proto::TensorSource::KIND_NOT_SET) {
      missing.emplace_back(tensors[i].name());
    } else if (source.is_default()) {
      (is_checkpoint ? missing : chosen).emplace_back(tensors[i].name());
    }
  }
  if (!missing.empty() && WeightsPaths(options).empty()) {
    return Invalid("the model holds no values for ", ListSome(missing),
                   "; give them with --weights");
  }
  if (!missing.empty()) {
    return Invalid(weights.SayLacking(missing),
                   ", for which the model holds no values either; add them to the --weights "
                   "file, use --rename-weights, or compile with --init");
  }
  if (!chosen.empty()) {
    start.notes.push_back(absl::StrCat("the model holds no values for ", ListSome(chosen),
                                       ", so they are initialized from --seed ", options.seed,
                                       "; --weights gives real ones"));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> WeightsPaths(const SessionOptions& options) {
  std::vector<std::string> paths = options.later_weights_paths;
  if (!options.weights_path.empty()) paths.insert(paths.begin(), options.weights_path);
  return paths;
}

absl::StatusOr<StartingValues> FindStartingValues(const plan::Plan& plan,
                                                  const SessionOptions& options) {
  const auto& tensors = plan.message().tensors();
  StartingValues start{Initializers(tensors.size())};
  ABSL_ASSIGN_OR_RETURN(
      GivenWeights weights,
      GivenWeights::Open(WeightsPaths(options), options.weight_renamings, WeightNames(plan)));
  ABSL_RETURN_IF_ERROR(TakeFromFiles(plan, options.job, weights, start));
  ABSL_RETURN_IF_ERROR(ReviewRest(plan, options, weights, start));
  for (int i = 0; i < tensors.size(); ++i) {
    const proto::Tensor& tensor = tensors[i];
    if (start.initializers[i] != nullptr || IsInput(tensor) || IsOutput(tensor)) continue;
    auto initializer = InitializerFromSource(SpecOf(plan, tensor), tensor.source(), options.seed,
                                             options.plan_folder);
    ABSL_RETURN_IF_ERROR(Within(initializer.status(), "cannot load ", Quoted(tensor.name())));
    start.initializers[i] = *std::move(initializer);
  }
  return start;
}

}  // namespace apcc::runtime
