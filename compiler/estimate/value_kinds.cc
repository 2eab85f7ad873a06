// Copies of parameters are followed forward from the parameters, and gradients backward from the
// update. Any other value is known by the part of the step that makes it, and by its readers.
#include <algorithm>
#include <optional>
#include <ranges>
#include <variant>

#include "compiler/estimate/value_flow.h"
#include "support/names/module_path.h"

namespace apcc {
namespace {

using Step = ValueFlow::Step;

template <typename... Operations>
bool Is(const Step& step) {
  return (std::holds_alternative<Operations>(step.instruction->operation) || ...);
}

bool IsRepeated(const plan::View& view) {
  for (size_t d = 0; d < view.shape.size(); ++d) {
    if (view.strides[d] == 0 && view.shape[d] != 1) return true;
  }
  return false;
}

// Whether an output has an element for each of an input, as after a cast, a sum of two or a move.
bool Carries(const Step& step, size_t input, size_t output) {
  const plan::Instruction& instruction = *step.instruction;
  if (Is<plan::Collective, plan::Reblock>(step)) return input == output;
  if (IsRepeated(instruction.inputs[input])) return false;
  if (Is<plan::MatMul, plan::ScatterAdd>(step)) return input == 2;
  const auto* fused = std::get_if<plan::Fused>(&instruction.operation);
  if (fused == nullptr) return false;
  const plan::Expression::Store& store = fused->expression->stores[output];
  return !store.accumulate && !store.per_row;
}

MemoryKind KindOf(const proto::Tensor& tensor) {
  switch (tensor.role()) {
    case proto::Tensor::PARAMETER:
    case proto::Tensor::BUFFER:
      return MemoryKind::kParameters;
    case proto::Tensor::OPTIMIZER_STATE:
      return MemoryKind::kOptimizerState;
    case proto::Tensor::INPUT:
    case proto::Tensor::OUTPUT:
      return tensor.statistic() ? MemoryKind::kWorkspace : MemoryKind::kActivations;
    default:
      return MemoryKind::kWorkspace;
  }
}

class Classifier {
 public:
  Classifier(const ValueFlow& flow, const proto::Plan& plan, std::vector<HeldValue>& values)
      : flow_(flow), plan_(plan), values_(values) {}

  void NameTensors(const plan::RankProgram& program) {
    for (size_t v = 0; v < values_.size(); ++v) {
      if (!flow_.values[v].lasts) continue;
      const plan::Buffer& buffer = program.buffers[flow_.values[v].buffer];
      values_[v].name = buffer.name;
      if (!buffer.tensor) continue;
      Identify(values_[v], *buffer.tensor);
      values_[v].kind = KindOf(plan_.tensors(*buffer.tensor));
    }
  }

  void FollowForward() {
    for (const Step& step : flow_.steps) {
      for (size_t o = 0; o < step.use.writes.size(); ++o) {
        const int written = step.use.writes[o];
        if (!flow_.values[written].lasts && !values_[written].made_in) {
          Describe(values_[written], step, o);
        }
      }
    }
  }

  // A value is a gradient if its last reader hands it on to one. The gradient's norm, which the
  // update may take after that, does not count as a reader.
  void FollowGradientsBack() {
    std::vector<bool> is_read_later(values_.size());
    for (const ValueFlow::Step& step : std::views::reverse(flow_.steps)) {
      for (size_t i = 0; i < step.use.reads.size(); ++i) {
        const int read = step.use.reads[i];
        if (is_read_later[read] || std::ranges::count(step.use.writes, read) > 0) continue;
        const HeldValue* target = GradientTarget(step, i);
        is_read_later[read] = target != nullptr || step.use.part != StepPart::kUpdate;
        if (target == nullptr || !FollowsForwardPass(read)) continue;
        MakeGradient(values_[read]);
        if (target->tensor) Identify(values_[read], *target->tensor);
      }
    }
  }

  // A tied weight's gradient is accumulated on a stage that does not update it.
  void FindAccumulators() {
    for (int v = 0; v < std::ssize(values_); ++v) {
      if (FollowsForwardPass(v) && values_[v].made_in == StepPart::kForward) {
        MakeGradient(values_[v]);
      }
    }
  }

  void FindCommunication() {
    for (size_t v = 0; v < values_.size(); ++v) {
      const ValueFlow::Value& value = flow_.values[v];
      if (value.lasts) continue;
      const Step& writer = flow_.steps[value.writers[0]];
      const bool is_moved = Is<plan::Collective, plan::Reblock>(writer);
      const bool has_arrived =
          values_[v].kind == MemoryKind::kWorkspace && Is<plan::Collective>(writer);
      const bool is_on_its_way = (is_moved || !values_[v].is_gradient) && !value.readers.empty() &&
                                 std::ranges::all_of(value.readers, [&](int reader) {
                                   return SendsOn(flow_.steps[reader], writer);
                                 });
      if (has_arrived || is_on_its_way) values_[v].kind = MemoryKind::kCommunication;
    }
  }

 private:
  void Identify(HeldValue& value, int tensor) const {
    value.tensor = tensor;
    value.name = plan_.tensors(tensor).name();
    value.module = ParentPath(value.name);
  }

  static void MakeGradient(HeldValue& value) {
    value.kind = MemoryKind::kGradients;
    value.is_gradient = true;
  }

  bool IsWeight(int value) const {
    const std::optional<int> tensor = values_[value].tensor;
    return tensor && plan_.tensors(*tensor).role() == proto::Tensor::PARAMETER;
  }

  void Describe(HeldValue& value, const Step& step, size_t output) const {
    value.made_in = step.use.part;
    value.kind =
        step.use.part < StepPart::kBackward ? MemoryKind::kActivations : MemoryKind::kWorkspace;
    value.name = step.instruction->name;
    value.module = step.instruction->module;
    const bool moves = Is<plan::Collective, plan::Reblock>(step);
    if (moves && step.use.reads.empty()) {
      DescribeReceived(value, step);
      return;
    }
    if (!moves && (!Is<plan::Fused>(step) || step.use.reads.size() != 1)) return;
    const size_t input = moves ? output : 0;
    const HeldValue& source = values_[step.use.reads[input]];
    const bool copies_weight = IsWeight(step.use.reads[input]) && Carries(step, input, output) &&
                               step.use.part != StepPart::kUpdate;
    if (!moves && !copies_weight) return;
    value.name = source.name;
    value.module = source.module;
    if (!copies_weight) return;
    value.tensor = source.tensor;
    value.kind = Is<plan::Collective>(step) ? MemoryKind::kGatheredWeights : source.kind;
  }

  // The sender's buffer is in another program, but a weight travels under its own name.
  void DescribeReceived(HeldValue& value, const Step& step) const {
    if (step.use.part >= StepPart::kBackward) return;
    const auto& tensors = plan_.tensors();
    const auto found = std::ranges::find_if(tensors, [&](const proto::Tensor& tensor) {
      return tensor.role() == proto::Tensor::PARAMETER && tensor.name() == value.name;
    });
    if (found == tensors.end()) return;
    Identify(value, static_cast<int>(found - tensors.begin()));
    value.kind = MemoryKind::kGatheredWeights;
  }

  // The gradient, or the parameter, into which an input goes.
  const HeldValue* GradientTarget(const Step& step, size_t input) const {
    for (size_t o = 0; o < step.use.writes.size(); ++o) {
      const int written = step.use.writes[o];
      const bool updates = flow_.values[written].lasts && IsWeight(written);
      if ((updates || values_[written].is_gradient) && Carries(step, input, o)) {
        return &values_[written];
      }
    }
    return nullptr;
  }

  bool FollowsForwardPass(int v) const {
    const ValueFlow::Value& value = flow_.values[v];
    if (value.lasts || (IsWeight(v) && !values_[v].is_gradient)) return false;
    // An all-reduce in place may come much later than what it sums.
    return std::ranges::any_of(value.writers, [&](int writer) {
      const Step& step = flow_.steps[writer];
      return step.use.part >= StepPart::kBackward &&
             (writer == value.writers[0] || !Is<plan::Collective>(step));
    });
  }

  // A value that the backward pass gathers again is kept, not in transit.
  static bool SendsOn(const Step& reader, const Step& writer) {
    return Is<plan::Collective, plan::Reblock>(reader) &&
           (reader.section == writer.section || reader.use.part == writer.use.part);
  }

  const ValueFlow& flow_;
  const proto::Plan& plan_;
  std::vector<HeldValue>& values_;
};

}  // namespace

void FindKinds(const ValueFlow& flow, const plan::Plan& plan, const plan::RankProgram& program,
               std::vector<HeldValue>& values) {
  Classifier classifier(flow, plan.message(), values);
  classifier.NameTensors(program);
  classifier.FollowForward();
  classifier.FindAccumulators();
  classifier.FollowGradientsBack();
  classifier.FindCommunication();
}

}  // namespace apcc
