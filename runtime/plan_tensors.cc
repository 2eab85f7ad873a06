#include "runtime/plan_tensors.h"

#include <algorithm>
#include <utility>

#include "ir/plan/stacking.h"

namespace apcc::runtime {
namespace {

std::vector<Run> Merged(std::vector<Run> runs) {
  std::ranges::sort(runs, {}, &Run::start);
  std::vector<Run> merged;
  for (const Run& run : runs) {
    if (merged.empty() || merged.back().start + merged.back().length < run.start) {
      merged.push_back(run);
    }
    Run& last = merged.back();
    last.length = std::max(last.length, run.start + run.length - last.start);
  }
  return merged;
}

}  // namespace

bool IsInput(const proto::Tensor& tensor) { return tensor.role() == proto::Tensor::INPUT; }

bool IsOutput(const proto::Tensor& tensor) { return tensor.role() == proto::Tensor::OUTPUT; }

bool IsModelOutput(const proto::Tensor& tensor) { return IsOutput(tensor) && !tensor.statistic(); }

bool IsWeight(const proto::Tensor& tensor) {
  return (tensor.role() == proto::Tensor::PARAMETER || tensor.role() == proto::Tensor::BUFFER) &&
         tensor.name() != "random:seed" && tensor.name() != "random:step";
}

TensorSpec SpecOf(const plan::Plan& plan, const proto::Tensor& tensor) {
  const plan::Stacking stacking(tensor, plan.shardings()[tensor.sharding()].shape());
  return {std::string(tensor.name()), tensor.type(), stacking.joined_shape()};
}

std::map<std::string, std::vector<Run>> InputRowsOf(const plan::Plan& plan, int64_t rank) {
  std::map<std::string, std::vector<Run>> rows_by_name;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    const Sharding& sharding = plan.shardings()[tensor.sharding()];
    if (!IsInput(tensor) || sharding.dims.empty()) continue;
    std::vector<Run>& rows = rows_by_name[std::string(tensor.name())];
    if (!sharding.mesh.Contains(rank)) continue;
    const Region region = ShardRegion(sharding, sharding.mesh.CoordinatesOf(rank));
    for (const Run& run : plan::Stacking(tensor, sharding.shape()).JoinedRows(region)) {
      rows.push_back(run);
    }
  }
  for (auto& [name, rows] : rows_by_name) rows = Merged(std::move(rows));
  return rows_by_name;
}

std::vector<std::string> NamesOf(const proto::Tensor& tensor) {
  std::vector<std::string> names = {std::string(tensor.name())};
  for (const auto& alias : tensor.aliases()) {
    if (std::ranges::find(names, alias) == names.end()) names.emplace_back(alias);
  }
  return names;
}

}  // namespace apcc::runtime
