// A parameter's copy and its gradient are made anew from its size, as docs/zero.md has them.
#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "compiler/estimate/memory_sketch.h"
#include "support/rounding.h"

namespace apcc {
namespace {

// One of the stage's own, before the change.
struct Parameter {
  // In the sketch's values.
  size_t stored = 0;
  bool trained = false;
  // What a rank would hold without ZeRO, and what it holds with it.
  int64_t whole_elements = 0;
  int64_t shard_elements = 0;
  // In bytes.
  int64_t computing_width = 0;
  // From the first read of it or of a copy, to the last before the update.
  std::optional<Moment> first_use;
  Moment last_use;
  // The gradient's way to the update.
  std::optional<Moment> gradient_first;
  Moment gradient_last;
};

// Over how many ranks the data axes split the tensor already, and over how many more they could.
std::pair<int64_t, int64_t> DataRanks(const MemorySketch& sketch, int tensor) {
  const Sharding& sharding =
      sketch.plan.shardings()[sketch.plan.message().tensors(tensor).sharding()];
  std::pair<int64_t, int64_t> ranks{1, 1};
  auto is_data = [&](const AxisRef& axis) {
    return sketch.facts.data_axes.contains(sharding.mesh.axes()[axis.axis].name);
  };
  for (const AxisRef& axis : sharding.SplitAxes()) ranks.first *= is_data(axis) ? axis.size : 1;
  for (const AxisRef& axis : sharding.ReplicatedAxes()) {
    ranks.second *= is_data(axis) ? axis.size : 1;
  }
  // ZeRO's own axes or groups may be fewer than the data axes.
  if (sketch.facts.savings.zero == 0) return {1, ranks.second};
  return {ranks.first, ranks.first > 1 ? 1 : ranks.second};
}

// By tensor.
std::map<int, Parameter> FindParameters(const MemorySketch& sketch) {
  std::map<int, Parameter> parameters;
  for (size_t v = 0; v < sketch.flow.values.size(); ++v) {
    const HeldValue& value = sketch.values[v];
    if (!value.tensor) continue;
    const proto::Tensor& tensor = sketch.plan.message().tensors(*value.tensor);
    if (!value.made_in && tensor.role() == proto::Tensor::PARAMETER) {
      const auto [split, more] = DataRanks(sketch, *value.tensor);
      const int64_t elements = value.bytes / ByteWidth(value.type);
      parameters[*value.tensor] = {v, tensor.trained(), elements * split, DivideUp(elements, more),
                                   ByteWidth(value.type)};
    }
    const auto found = parameters.find(*value.tensor);
    if (found == parameters.end()) continue;
    Parameter& parameter = found->second;
    if (value.is_gradient) {
      parameter.gradient_first =
          std::min(parameter.gradient_first.value_or(value.first), value.first);
      parameter.gradient_last = std::max(parameter.gradient_last, value.last);
      continue;
    }
    parameter.computing_width = std::min<int64_t>(parameter.computing_width, ByteWidth(value.type));
    for (const int reader : sketch.flow.values[v].readers) {
      const ValueFlow::Step& step = sketch.flow.steps[reader];
      if (step.use.part == StepPart::kUpdate) continue;
      parameter.first_use = std::min(parameter.first_use.value_or(step.at), step.at);
      parameter.last_use = std::max(parameter.last_use, step.at);
    }
  }
  return parameters;
}

class StateSketch {
 public:
  explicit StateSketch(MemorySketch& sketch)
      : sketch_(sketch), now_(sketch.facts.savings), wanted_(sketch.wanted) {
    for (const ValueFlow::Step& step : sketch.flow.steps) {
      if (step.use.part == StepPart::kUpdate && !update_) update_ = step.at;
    }
  }

  void Redo() {
    const std::map<int, Parameter> parameters = FindParameters(sketch_);
    for (HeldValue& value : sketch_.values) {
      if (value.made_in && value.tensor && parameters.contains(*value.tensor)) value.bytes = 0;
      if (value.kind == MemoryKind::kOptimizerState && now_.zero == 0 && wanted_.zero > 0) {
        value.bytes = DivideUp(value.bytes, DataRanks(sketch_, *value.tensor).second);
      }
    }
    for (const auto& [tensor, parameter] : parameters) Redo(parameter);
    AddInFlight(gathered_by_layer_, MemoryKind::kGatheredWeights);
    AddInFlight(reduced_by_layer_, MemoryKind::kGradients);
  }

 private:
  using LayerBytes = std::map<std::string, int64_t>;

  void Redo(const Parameter& parameter) {
    HeldValue& stored = sketch_.values[parameter.stored];
    const std::string_view block = BlockOf(stored.module);
    const std::string layer(block.empty() ? stored.module : block);
    const bool narrows = wanted_.half_precision != now_.half_precision && stored.type == proto::F32;
    const int64_t width = narrows ? 2 : parameter.computing_width;
    const int64_t stored_width = parameter.trained ? ByteWidth(stored.type) : width;
    const bool is_split = wanted_.zero >= (parameter.trained ? 1 : 3) &&
                          parameter.shard_elements < parameter.whole_elements;
    stored.bytes = stored_width * (is_split ? parameter.shard_elements : parameter.whole_elements);

    const bool loops = wanted_.microbatches > 1;
    if (is_split && wanted_.zero == 3) {
      gathered_by_layer_[layer] += width * parameter.whole_elements;
    } else if (parameter.first_use && (is_split || width != stored_width)) {
      Add(MemoryKind::kParameters, width * parameter.whole_elements,
          loops ? Moment{} : *parameter.first_use, loops ? EndOfLoop() : parameter.last_use);
    }
    if (!parameter.gradient_first) return;
    const bool is_scattered = is_split && wanted_.zero >= 2;
    if (is_scattered) reduced_by_layer_[layer] += width * parameter.whole_elements;
    Add(MemoryKind::kGradients,
        (loops ? stored_width : width) *
            (is_scattered ? parameter.shard_elements : parameter.whole_elements),
        loops ? Moment{} : *parameter.gradient_first, parameter.gradient_last);
  }

  // The layer in use, and the one that travels meanwhile.
  void AddInFlight(const LayerBytes& layers, MemoryKind kind) {
    std::vector<int64_t> sizes = {0, 0};
    for (const auto& [layer, bytes] : layers) sizes.push_back(bytes);
    std::ranges::sort(sizes, std::greater());
    Add(kind, sizes[0] + sizes[1], {}, EndOfLoop());
  }

  Moment EndOfLoop() const { return update_.value_or(sketch_.values.front().last); }

  void Add(MemoryKind kind, int64_t bytes, Moment first, Moment last) {
    if (bytes == 0) return;
    sketch_.values.push_back(
        {.kind = kind, .made_in = StepPart::kUpdate, .bytes = bytes, .first = first, .last = last});
  }

  MemorySketch& sketch_;
  const Savings& now_;
  const Savings& wanted_;
  std::optional<Moment> update_;
  LayerBytes gathered_by_layer_;
  LayerBytes reduced_by_layer_;
};

}  // namespace

void SketchModelState(MemorySketch& sketch) {
  const Savings& now = sketch.facts.savings;
  const Savings& wanted = sketch.wanted;
  const bool changes = wanted.zero != now.zero || wanted.half_precision != now.half_precision ||
                       (wanted.microbatches > 1) != (now.microbatches > 1);
  if (changes && !sketch.values.empty()) StateSketch(sketch).Redo();
}

}  // namespace apcc
