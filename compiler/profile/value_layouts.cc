#include "compiler/profile/value_layouts.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/numeric/int128.h"
#include "support/rounding.h"

namespace apcc::profile {
namespace {

// Meshes share their axes' names.
using AxisNames = std::set<std::string>;

void AddNames(const Mesh& mesh, const Axes& axes, AxisNames& names) {
  for (const AxisRef& ref : axes) names.insert(mesh.axes()[ref.axis].name);
}

void AddSplitAxes(const Sharding* layout, AxisNames& names) {
  if (layout != nullptr) AddNames(layout->mesh, layout->SplitAxes(), names);
}

// No file says which dimension is the sequence. But the examples and the places in them are what
// a layer's weights lack, so their axes split the data and no such weights. An axis of the inputs'
// first dimension counts in any case, since a job may split the weights along it too, as FSDP does.
AxisNames FindDataAxes(const ModelFacts& facts, const ValueLayouts& layouts) {
  AxisNames of_data;
  AxisNames of_weights;
  AxisNames of_batch;
  for (const ValueFacts& value : facts.values) {
    const Sharding* layout = value.is_input ? layouts.Find(value.name) : nullptr;
    AddSplitAxes(layout, of_data);
    if (layout != nullptr && layout->dims.size() > 1) {
      AddNames(layout->mesh, layout->dims[0].axes(), of_batch);
    }
  }
  for (const NodeFacts& node : facts.nodes) {
    if (node.forward.macs == 0 || node.parameters.empty()) continue;
    for (const int value : node.gives)
      AddSplitAxes(layouts.Find(facts.values[value].name), of_data);
    for (const int parameter : node.parameters) {
      AddSplitAxes(layouts.Find(facts.parameters[parameter].names[0]), of_weights);
    }
  }
  std::erase_if(of_data, [&](const std::string& name) { return of_weights.contains(name); });
  of_data.merge(of_batch);
  return of_data;
}

}  // namespace

ValueLayouts::ValueLayouts(const ModelFacts& facts, const plan::Plan& plan)
    : facts_(facts), plan_(plan), layouts_(facts.values.size()) {
  for (const proto::ValueLayout& value : plan.message().values()) {
    for (const std::string& name : value.names()) named_[name] = &value;
  }
  for (size_t i = 0; i < facts.values.size(); ++i) {
    if (facts.values[i].is_input) layouts_[i] = LayoutOf(facts.values[i], {});
  }
  for (const NodeFacts& node : facts.nodes) {
    const auto largest = std::ranges::max_element(
        node.reads, {}, [&](int value) { return facts.values[value].elements; });
    const Layout inherited = node.reads.empty() ? Layout() : layouts_[*largest];
    for (const int value : node.gives) layouts_[value] = LayoutOf(facts.values[value], inherited);
  }
}

ValueLayouts::Layout ValueLayouts::LayoutOf(const ValueFacts& value,
                                            const Layout& inherited) const {
  Layout layout = inherited;
  if (const auto own = named_.find(value.name); own != named_.end()) {
    const Sharding& sharding = plan_.shardings()[own->second->sharding()];
    // Of a value that repeats along a dimension, such as a mask, only one slice may be left.
    const int microbatches = std::max(plan_.message().job().microbatches().count(), 1);
    if (absl::int128(ElementCount(sharding.shape())) * microbatches >= value.elements) {
      layout = {&sharding, value.elements, own->second->type()};
    }
  }
  const bool follows = layout.sharding != nullptr && IsFloat(value.type) && IsFloat(layout.type);
  if (!follows) layout.type = value.type;
  return layout;
}

int64_t ValueLayouts::WholeBytes(int value) const {
  return facts_.values[value].elements * ByteWidth(layouts_[value].type);
}

int64_t ValueLayouts::LocalBytes(int value, int64_t rank) const {
  const Layout& layout = layouts_[value];
  if (layout.sharding == nullptr || layout.elements == 0) return WholeBytes(value);
  const Mesh& mesh = layout.sharding->mesh;
  const int64_t held = ElementCount(
      layout.sharding->LocalShape(mesh.CoordinatesAt(mesh.PositionOf(rank).value_or(0))));
  // A value that the operand's shares do not divide, such as its mean, is whole.
  const absl::int128 scaled = absl::int128(facts_.values[value].elements) * held;
  if (scaled % layout.elements != 0) return WholeBytes(value);
  return static_cast<int64_t>(scaled / layout.elements) * ByteWidth(layout.type);
}

const Mesh& ValueLayouts::MeshOf(int value) const {
  const Sharding* sharding = layouts_[value].sharding;
  return sharding != nullptr ? sharding->mesh : plan_.meshes().front();
}

const Sharding* ValueLayouts::Find(std::string_view name) const {
  const auto found = named_.find(name);
  return found == named_.end() ? nullptr : &plan_.shardings()[found->second->sharding()];
}

ParallelSizes FindParallelSizes(const ModelFacts& facts, const ValueLayouts& layouts,
                                const plan::Plan& plan) {
  const AxisNames data_axes = FindDataAxes(facts, layouts);
  std::vector<int64_t> ranks(plan.message().stages_size());
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) ++ranks[plan.StageOf(rank)];

  ParallelSizes sizes{.world = plan.world_size(), .model = 0};
  for (int stage = 0; stage < std::ssize(ranks); ++stage) {
    int64_t replicas = 1;
    for (const int mesh : plan.message().stages(stage).meshes()) {
      int64_t product = 1;
      std::vector<std::string> names;
      for (const auto& [name, size] : plan.meshes()[mesh].axes()) {
        if (!data_axes.contains(name)) continue;
        product *= size;
        names.push_back(name);
      }
      replicas = std::max(replicas, product);
      if (product <= sizes.data) continue;
      sizes.data = product;
      sizes.data_axes = std::move(names);
    }
    sizes.model += DivideUp(ranks[stage], replicas);
  }
  return sizes;
}

}  // namespace apcc::profile
