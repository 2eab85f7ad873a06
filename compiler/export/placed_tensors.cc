#include "compiler/export/placed_tensors.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "support/names/names.h"

namespace apcc::exporting {
namespace {

bool IsSource(const proto::Tensor& tensor) {
  return tensor.role() == proto::Tensor::INPUT || tensor.role() == proto::Tensor::PARAMETER ||
         tensor.role() == proto::Tensor::BUFFER;
}

// Plan.values is from before ZeRO, and has a parameter before any node that shares its name.
absl::flat_hash_map<std::string_view, const Sharding*> LayoutsBeforeZero(const plan::Plan& plan) {
  absl::flat_hash_map<std::string_view, const Sharding*> layouts;
  for (const proto::ValueLayout& value : plan.message().values()) {
    layouts.try_emplace(plan.message().origins(value.origin()).name(),
                        &plan.shardings()[value.sharding()]);
  }
  return layouts;
}

}  // namespace

std::vector<PlacedTensor> PlacedTensors(const plan::Plan& plan) {
  const auto before_zero = LayoutsBeforeZero(plan);
  std::vector<PlacedTensor> tensors;
  std::map<std::tuple<std::string_view, int, std::string>, size_t> places;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    const bool is_output = tensor.role() == proto::Tensor::OUTPUT && !tensor.statistic();
    if (!is_output && (!IsSource(tensor) || tensor.source().has_seed())) continue;
    PlacedTensor placed{&tensor, plan.shardings()[tensor.sharding()]};
    Sharding& layout = placed.working;
    if (tensor.has_microbatches()) layout.dims.erase(layout.dims.begin());
    const auto used = before_zero.find(tensor.name());
    if (tensor.role() == proto::Tensor::PARAMETER && used != before_zero.end() &&
        used->second->mesh.axes() == layout.mesh.axes() &&
        used->second->shape() == layout.shape() && used->second->dims != layout.dims) {
      placed.stored = layout;
      layout.dims = used->second->dims;
    }
    const auto [place, added] =
        places.try_emplace({tensor.name(), tensor.role(), layout.mesh.name()}, tensors.size());
    if (added) {
      tensors.push_back(std::move(placed));
    } else if (tensor.has_microbatches()) {
      // The other copy, of the whole batch, only serves such things as counting labels.
      tensors[place->second] = std::move(placed);
    }
  }
  return tensors;
}

std::vector<const proto::ValueLayout*> AnnotatedValues(const plan::Plan& plan) {
  absl::flat_hash_set<std::string_view> sources;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (IsSource(tensor)) sources.insert(tensor.name());
  }
  auto is_annotated = [&](const std::string& name) {
    return std::ranges::any_of(plan.message().job().shard(), [&](const auto& annotation) {
      return MatchesGlob(annotation.pattern(), name);
    });
  };
  std::vector<const proto::ValueLayout*> values;
  for (const proto::ValueLayout& value : plan.message().values()) {
    if (!value.names().empty() && !sources.contains(value.names(0)) &&
        std::ranges::any_of(value.names(), is_annotated)) {
      values.push_back(&value);
    }
  }
  return values;
}

bool HasPipelineAxis(const plan::Plan& plan) {
  const proto::Job& job = plan.message().job();
  return plan.meshes().size() > 1 && job.meshes_size() == 1 && !job.pipeline().axis().empty();
}

int MicrobatchCount(const plan::Plan& plan) {
  int last = 0;
  for (const proto::Stage& stage : plan.message().stages()) {
    for (const proto::Call& call : stage.schedule()) last = std::max(last, call.microbatch());
  }
  return last + 1;
}

}  // namespace apcc::exporting
