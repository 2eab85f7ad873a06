#include "tests/property/training_options.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace apcc {
namespace {

template <typename T>
const T& Pick(Choices& c, const std::vector<T>& options) {
  return options[c.Below(std::ssize(options))];
}

std::vector<std::string> ParameterNames(const proto::Program& program) {
  std::vector<std::string> names;
  for (const proto::Parameter& parameter : program.parameters()) {
    if (!parameter.buffer()) names.emplace_back(parameter.name());
  }
  return names;
}

void ChooseFrozen(Choices& c, const std::vector<std::string>& names, proto::Job& job) {
  if (!c.OneIn(2)) return;
  const bool by_train_only = c.OneIn(2);
  if (by_train_only) job.add_train_only(names.front());
  for (size_t i = 1; i < names.size(); ++i) {
    const bool frozen = c.OneIn(2);
    if (frozen && !by_train_only) job.add_freeze(names[i]);
    if (!frozen && by_train_only) job.add_train_only(names[i]);
  }
}

void ChooseOptimizer(Choices& c, const std::vector<std::string>& names,
                     proto::Optimizer& optimizer) {
  if (c.OneIn(4)) {
    optimizer.set_kind(c.OneOf({proto::Optimizer::ADAM, proto::Optimizer::ADAMW}));
    // The usual one would magnify the rounding of a gradient that is zero.
    optimizer.set_epsilon(0.01);
    optimizer.set_beta2(c.OneOf({0.999, 0.9}));
  }
  if (c.OneIn(3)) optimizer.set_weight_decay(0.1);
  if (c.OneIn(2)) optimizer.set_clip_norm(c.OneOf({0.05, 0.5, 100.0}));
  if (c.OneIn(3)) {
    proto::LrSchedule& schedule = *optimizer.mutable_lr_schedule();
    schedule.set_decay(c.OneOf(
        {proto::LrSchedule::CONSTANT, proto::LrSchedule::LINEAR, proto::LrSchedule::COSINE}));
    schedule.set_warmup_steps(c.OneOf({0, 0, 1, 2}));
    schedule.set_total_steps(schedule.warmup_steps() + 1 + c.Below(3));
    schedule.set_final_ratio(c.OneOf({0.0, 0.25}));
  }
  for (int64_t groups = c.OneOf({0, 0, 1, 3}); groups > 0; --groups) {
    proto::Optimizer::Group& group = *optimizer.add_groups();
    group.set_pattern(c.OneIn(4) ? "*" : Pick(c, names));
    if (c.OneIn(2)) {
      group.set_weight_decay(c.OneOf({0.0, 0.3}));
    } else {
      group.set_lr(c.OneOf({0.1, 0.0}));
    }
  }
}

// The sizes that groups of neighbours can have, over axes of these sizes, outermost first.
std::vector<int64_t> GroupSizes(const std::vector<int64_t>& axis_sizes) {
  std::vector<int64_t> sizes = {1};
  for (const int64_t axis : std::views::reverse(axis_sizes)) {
    const int64_t inner = sizes.back();
    for (int64_t part = 2; part <= axis; ++part) {
      if (axis % part == 0) sizes.push_back(inner * part);
    }
  }
  return sizes;
}

void ChooseZero(Choices& c, absl::Span<const Mesh> meshes, proto::Zero& zero) {
  zero.set_stage(c.OneOf({0, 1, 2, 3, 3}));
  std::vector<int64_t> axis_sizes;
  for (const Mesh::Axis& axis : meshes.front().axes()) {
    if (c.Below(3) == 0) continue;
    zero.add_axes(axis.name);
    axis_sizes.push_back(axis.size);
  }
  if (c.OneIn(2)) zero.set_prefetch(static_cast<int32_t>(c.Below(4)));
  if (c.OneIn(4)) zero.set_keep_whole(true);
  // A number of ranks suits only the mesh and the axes that it is chosen for.
  if (axis_sizes.empty() || meshes.size() > 1) return;
  std::vector<int64_t> sizes = GroupSizes(axis_sizes);
  if (c.OneIn(6)) {
    zero.set_within_node(true);
    return;
  }
  if (c.OneIn(3)) {
    zero.set_group_size(Pick(c, sizes));
    std::erase_if(sizes, [&](int64_t size) { return zero.group_size() % size != 0; });
  }
  if (c.OneIn(2)) zero.set_keep_sharded_over(Pick(c, sizes));
}

void ChooseModuleSettings(Choices& c, const proto::Program& program, proto::Job& job) {
  std::vector<std::string> modules;
  for (const proto::Parameter& parameter : program.parameters()) {
    const size_t dot = parameter.name().rfind('.');
    if (dot != std::string::npos) modules.emplace_back(parameter.name().substr(0, dot));
  }
  if (modules.empty()) return;
  for (int64_t count = c.OneOf({0, 0, 1, 2}); count > 0; --count) {
    proto::ModuleSettings& module = *job.add_modules();
    module.set_pattern(Pick(c, modules));
    if (c.OneIn(2)) {
      module.set_zero_stage(static_cast<int32_t>(c.Below(4)));
    } else {
      module.set_recompute(
          c.OneOf({proto::RECOMPUTE_NONE, proto::RECOMPUTE_SELECTIVE, proto::RECOMPUTE_FULL}));
    }
  }
}

// Whether a value or a gradient jumps somewhere, so that rounding in 16 bits could decide it.
bool HasJumps(const proto::Program& program) {
  constexpr std::string_view kJumps[] = {"Abs",
                                         "ArgMax",
                                         "ArgMin",
                                         "Cast",
                                         "Ceil",
                                         "Equal",
                                         "Floor",
                                         "HardSigmoid",
                                         "HardSwish",
                                         "LeakyRelu",
                                         "Less",
                                         "LessOrEqual",
                                         "Max",
                                         "MaxPool",
                                         "Min",
                                         "Mod",
                                         "ReduceMax",
                                         "ReduceMin",
                                         "Relu",
                                         "Round",
                                         "ScatterElements",
                                         "ScatterND",
                                         "Selu",
                                         "Shrink",
                                         "Sign",
                                         "ThresholdedRelu",
                                         "TopK"};
  return std::ranges::any_of(program.nodes(), [&](const proto::Node& node) {
    return std::ranges::count(kJumps, node.op()) > 0;
  });
}

void NarrowToF32(proto::Program& program) {
  const auto narrow = [](auto& tensor) {
    if (tensor.type() == proto::F64) tensor.set_type(proto::F32);
  };
  std::ranges::for_each(*program.mutable_inputs(), narrow);
  std::ranges::for_each(*program.mutable_parameters(), narrow);
  for (proto::NamedConstant& constant : *program.mutable_constants()) {
    narrow(*constant.mutable_value());
  }
}

void ChoosePrecision(Choices& c, RandomCase& test) {
  if (HasJumps(test.program) || !c.OneIn(3)) return;
  NarrowToF32(test.program);
  proto::Job& job = test.job;
  job.set_precision(c.OneOf({proto::BF16, proto::BF16, proto::F16}));
  if (c.OneIn(3)) job.set_gradient_precision(proto::F32);
  // From the usual scale, the few steps of a check would all overflow.
  if (job.has_optimizer() && job.precision() == proto::F16) {
    job.mutable_optimizer()->mutable_loss_scaling()->set_initial(256);
  }
}

}  // namespace

void ChooseTrainingOptions(Choices c, absl::Span<const Mesh> meshes, RandomCase& test) {
  proto::Job& job = test.job;
  if (c.Below(4) > 0) ChooseZero(c, meshes, *job.mutable_zero());
  if (c.OneIn(3)) job.set_communicators(c.OneOf({2, 3, 8}));
  job.set_recompute(
      c.OneOf({proto::RECOMPUTE_NONE, proto::RECOMPUTE_NONE, proto::RECOMPUTE_FULL,
               proto::RECOMPUTE_FULL, proto::RECOMPUTE_SELECTIVE, proto::RECOMPUTE_AUTO}));
  // A draw here would shift the later ones, and so change the job of every seed.
  job.set_lean_recompute(job.shard_size() % 2 == 0);
  if (job.recompute() == proto::RECOMPUTE_AUTO) job.set_memory_bytes(int64_t{1024} << c.Below(8));
  ChooseModuleSettings(c, test.program, job);
  if (job.has_optimizer()) {
    const std::vector<std::string> names = ParameterNames(test.program);
    ChooseOptimizer(c, names, *job.mutable_optimizer());
    ChooseFrozen(c, names, job);
  }
  ChoosePrecision(c, test);
}

}  // namespace apcc
