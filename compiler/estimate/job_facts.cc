#include <algorithm>

#include "absl/strings/str_split.h"
#include "compiler/estimate/memory_sketch.h"
#include "ir/plan/written_tensors.h"

namespace apcc {
namespace {

std::vector<std::string> SplitAxisNames(const Sharding& sharding) {
  std::vector<std::string> names;
  for (const AxisRef& axis : sharding.SplitAxes()) {
    names.push_back(sharding.mesh.axes()[axis.axis].name);
  }
  return names;
}

// The calls of the section that has most.
int64_t CountMicrobatches(const proto::Plan& plan) {
  int64_t most = 1;
  for (const proto::Stage& stage : plan.stages()) {
    std::vector<int64_t> calls(stage.sections_size());
    for (const proto::Call& call : stage.schedule()) most = std::max(most, ++calls[call.section()]);
  }
  return most;
}

bool ComputesInHalves(const proto::Plan& plan) {
  return std::ranges::any_of(plan.stages(), [](const proto::Stage& stage) {
    return std::ranges::any_of(stage.buffers(), [](const proto::Buffer& buffer) {
      return buffer.type() == proto::F16 || buffer.type() == proto::BF16;
    });
  });
}

// As batch norm does in training, which micro-batches refuse.
bool UpdatesBuffers(const proto::Plan& plan) {
  const auto is_buffer = [](const proto::Tensor& tensor) {
    return tensor.role() == proto::Tensor::BUFFER;
  };
  return plan::FindWrittenTensor(plan, is_buffer) != nullptr;
}

// The batch is that of the largest input that micro-batches cut, or would cut.
int64_t CountRows(const plan::Plan& plan, bool loops) {
  std::pair<int64_t, int64_t> elements_and_rows{0, 1};
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.role() != proto::Tensor::INPUT || tensor.has_microbatches() != loops) continue;
    const Sharding& sharding = plan.shardings()[tensor.sharding()];
    const Shape shape = sharding.LocalShape(sharding.mesh.CoordinatesAt(0));
    const size_t batch = loops ? 1 + static_cast<size_t>(tensor.microbatches().dimension()) : 0;
    if (batch >= shape.size()) continue;
    elements_and_rows = std::max(elements_and_rows, {ElementCount(shape), shape[batch]});
  }
  return std::max<int64_t>(elements_and_rows.second, 1);
}

}  // namespace

JobFacts JobFacts::Of(const plan::Plan& plan) {
  const proto::Plan& message = plan.message();
  const proto::Job& job = message.job();
  JobFacts facts;
  facts.savings = {.zero = std::clamp(job.zero().stage(), 0, 3),
                   .microbatches = CountMicrobatches(message),
                   .half_precision = ComputesInHalves(message),
                   .fused_attention = job.attention() == proto::Job::FUSED,
                   .sequence_parallel = !job.sequence_parallel().empty(),
                   .full_recompute = job.recompute() >= proto::RECOMPUTE_FULL,
                   .gpipe = job.pipeline().schedule() == proto::Pipeline::GPIPE};
  const bool loops = facts.savings.microbatches > 1;
  if (loops || !UpdatesBuffers(message)) facts.rows = CountRows(plan, loops);

  for (const std::string& axes : job.zero().axes()) {
    for (const std::string_view axis : absl::StrSplit(axes, '+')) facts.data_axes.emplace(axis);
  }
  for (const proto::Tensor& tensor : message.tensors()) {
    if (tensor.role() != proto::Tensor::INPUT || !job.zero().axes().empty()) continue;
    for (std::string& axis : SplitAxisNames(plan.shardings()[tensor.sharding()])) {
      facts.data_axes.insert(std::move(axis));
    }
  }
  for (const proto::Tensor& tensor : message.tensors()) {
    if (tensor.role() != proto::Tensor::PARAMETER || !facts.tensor_axis.empty()) continue;
    for (const std::string& axis : SplitAxisNames(plan.shardings()[tensor.sharding()])) {
      if (!facts.data_axes.contains(axis)) facts.tensor_axis = axis;
    }
  }
  return facts;
}

}  // namespace apcc
