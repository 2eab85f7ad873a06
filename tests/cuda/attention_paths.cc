// Which attentions cuDNN takes, and what happens to the others.
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/conformance/attention_layer.h"
#include "runtime/cuda/attention/cudnn_attention.h"
#include "runtime/cuda/attention/cudnn_layout.h"
#include "runtime/cuda/attention/launches.h"
#include "runtime/cuda/cudnn/library.h"
#include "tests/cuda/run_kernel.h"
#include "tests/cuda/steering.h"

namespace apcc::cuda::attention {
namespace {

using runtime::AttentionLayer;
using testing::ElementsAre;
using Values = std::vector<std::vector<double>>;

AttentionLayer Suitable() {
  return {.type = proto::BF16,
          .examples = 2,
          .key_heads = 2,
          .group = 2,
          .queries = 64,
          .causal = true};
}

Operands OperandsOf(const plan::Instruction& instruction) {
  return {instruction, std::vector<int>(instruction.inputs.size(), 256),
          std::vector<int>(instruction.outputs.size(), 256)};
}

Operands BackwardOf(const AttentionLayer& layer) {
  runtime::Memory memory;
  return OperandsOf(layer.Build(memory, /*backward=*/true));
}

TEST(CudnnLayoutTest, MergesGroupsIntoHeads) {
  const std::optional<HeadLayout> layout = FindHeadLayout(BackwardOf(Suitable()), 90);
  ASSERT_TRUE(layout.has_value());
  EXPECT_THAT(layout->tensors.at(kQueriesId).heads.shape, ElementsAre(2, 4, 64, 8));
  EXPECT_THAT(layout->tensors.at(kQueriesId).heads.strides, ElementsAre(2048, 8, 32, 1));
  EXPECT_THAT(layout->tensors.at(kKeyGradientId).heads.shape, ElementsAre(2, 2, 64, 8));
  EXPECT_THAT(layout->tensors.at(kKeyGradientId).heads.strides, ElementsAre(1024, 8, 16, 1));
}

TEST(CudnnLayoutTest, RefusesWhatCudnnWouldComputeDifferently) {
  const std::vector<std::function<void(AttentionLayer&)>> layers = {
      [](auto& layer) { layer.type = proto::F32; },
      [](auto& layer) { layer.dropout = 0.1; },
      [](auto& layer) { layer.padding = 1; },
      [](auto& layer) { layer.hidden = -1e4; },
      [](auto& layer) { layer.key_size = 12; },
      [](auto& layer) { layer.bias_strides = Shape{0, 0, 0, 0, 1}; }};
  for (size_t i = 0; i < layers.size(); ++i) {
    AttentionLayer layer = Suitable();
    layers[i](layer);
    EXPECT_FALSE(FindHeadLayout(BackwardOf(layer), 90).has_value()) << i;
  }
  const std::vector<std::function<void(Operands&)>> changes = {
      [](Operands& operands) { operands.op.causal = false; },
      [](Operands& operands) { operands.op.scale = -1; },
      [](Operands& operands) { operands.inputs[Operands::kValues].alignment = 8; },
      [](Operands& operands) { operands.inputs[Operands::kValues].strides[2] = 4096; },
      [](Operands& operands) { operands.inputs[Operands::kQueries].strides[0] = 0; },
      [](Operands& operands) { operands.outputs[Operands::kKeys].strides[3] = 0; }};
  for (size_t i = 0; i < changes.size(); ++i) {
    Operands operands = BackwardOf(Suitable());
    changes[i](operands);
    EXPECT_FALSE(FindHeadLayout(operands, 90).has_value()) << i;
  }
  EXPECT_FALSE(FindHeadLayout(BackwardOf(Suitable()), 75).has_value());
  EXPECT_FALSE(FindHeadLayout(BackwardOf(Suitable()), 100).has_value());
}

TEST(GeneratedAttentionTest, ScratchIsLinearInTheSequence) {
  const auto scratch_for = [](int64_t length) {
    const plan::View queries{0, proto::BF16, 0, {8, length, 64}, {64, 512, 1}};
    const plan::View keys{0, proto::BF16, 0, {8, length, 64}, {0, 64, 1}};
    const plan::View bias{0, proto::BF16, 0, {8, length, length}, {0, length, 1}};
    const plan::Instruction instruction{plan::Attention{.biases = 1, .gradients = {0, 1, 2, 3}},
                                        0,
                                        {queries, keys, keys, bias, queries},
                                        {queries, keys, keys, bias}};
    return PlanLaunches(OperandsOf(instruction), {"a GPU", 90, 132, 227 << 10})->scratch_bytes;
  };
  EXPECT_EQ(scratch_for(1 << 16), 2 * scratch_for(1 << 15));
}

class CudnnAttentionTest : public testing::Test {
 protected:
  void SetUp() override {
    absl::StatusOr<std::shared_ptr<Device>> device = Device::Open(0);
    ABSL_ASSERT_OK(device);
    device_ = *std::move(device);
    if (device_->properties().compute_capability / 10 != 9) GTEST_SKIP() << "for Hopper";
    ABSL_ASSERT_OK(device_->Shared<cudnn::Handle>());
  }

  // The gradients of Suitable(), when cuDNN may keep the scores of so many heads.
  absl::StatusOr<Values> Gradients(int64_t heads, int64_t slices) {
    constexpr int64_t kHeadBytes = int64_t{128} * 128 * 2;
    runtime::Memory memory;
    const plan::Instruction instruction = Suitable().Build(memory, /*backward=*/true);
    const Operands operands = OperandsOf(instruction);
    const HeadLayout layout = FindHeadLayout(operands, 90, heads * kHeadBytes).value();
    EXPECT_EQ(layout.example_slices * layout.head_slices, slices);
    ABSL_ASSIGN_OR_RETURN(const auto kernel, PrepareWithCudnn(operands, layout, *device_));
    if (kernel == nullptr) return absl::NotFoundError("cuDNN has no engine");
    ABSL_RETURN_IF_ERROR(RunKernel(*kernel, *device_, instruction, memory));
    Values gradients;
    gradients.reserve(instruction.outputs.size());
    for (const plan::View& view : instruction.outputs) gradients.push_back(memory.Read(view));
    return gradients;
  }

  std::shared_ptr<Device> device_;
  int64_t (*executions_)() = FindInDouble<int64_t()>("libcudnn.so.9", "apccCudnnDoubleExecutions");
};

TEST_F(CudnnAttentionTest, BackwardRunsTheForwardPassToo) {
  if (executions_ == nullptr) GTEST_SKIP() << "only the double counts";
  const auto count = [&](bool backward) {
    const int64_t before = executions_();
    runtime::Memory memory;
    ABSL_EXPECT_OK(memory.Run(Suitable().Build(memory, backward), /*threads=*/1));
    return executions_() - before;
  };
  const int64_t forward = count(false);
  EXPECT_GT(forward, 0);
  EXPECT_EQ(count(true), 2 * forward);
}

TEST_F(CudnnAttentionTest, WithoutAnEngineGeneratedKernelsRun) {
  if (executions_ == nullptr) GTEST_SKIP() << "only the double withholds its engines";
  const ScopedVariable no_engines("APCC_DOUBLE_CUDNN_NO_ENGINES", "1");
  const int64_t before = executions_();
  runtime::CheckLayer(Suitable());
  EXPECT_EQ(executions_(), before);
}

TEST_F(CudnnAttentionTest, WarnsOnceOfEachReasonToDoWithoutIt) {
  if (executions_ == nullptr) GTEST_SKIP() << "only the double withholds its engines";
  const Operands operands = BackwardOf(Suitable());
  const auto prepare = [&] {
    ABSL_EXPECT_OK(PrepareWithCudnn(operands, FindHeadLayout(operands, 90).value(), *device_));
  };
  prepare();
  for (const auto& [variable, value] : {std::pair("APCC_DOUBLE_CUDNN_NO_ENGINES", "1"),
                                        std::pair("APCC_DOUBLE_CUDNN_VERSION", "91002")}) {
    const ScopedVariable reason(variable, value);
    prepare();
    prepare();
  }
  EXPECT_THAT(device_->warnings(), ElementsAre(testing::HasSubstr("no deterministic engine"),
                                               testing::HasSubstr("older than 9.15.1")));
}

TEST_F(CudnnAttentionTest, SlicesGiveTheSameGradients) {
  const absl::StatusOr<Values> whole = Gradients(/*heads=*/8, /*slices=*/1);
  ABSL_ASSERT_OK(whole);
  for (const auto& [heads, slices] : {std::pair(7, 2), std::pair(3, 4)}) {
    const absl::StatusOr<Values> sliced = Gradients(heads, slices);
    ABSL_ASSERT_OK(sliced);
    EXPECT_TRUE(*sliced == *whole) << slices << " slices";
  }
}

}  // namespace
}  // namespace apcc::cuda::attention
