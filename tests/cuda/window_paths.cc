// Which way a convolution takes on a GPU, and the ways that small ones do not take by themselves.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <vector>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/conformance/window_case.h"
#include "runtime/cuda/window/window.h"
#include "tests/cuda/run_kernel.h"
#include "tests/cuda/steering.h"

namespace apcc::runtime {
namespace {

constexpr WindowAxis kSame{6, 6, 3, 1, 1, 1};
constexpr WindowAxis kHalving{11, 6, 3, 2, 1, 1};

plan::Instruction ConvolutionToOneChannel(Memory& memory, const WindowAxis& axis,
                                          int64_t channels) {
  return {.operation = plan::Window{proto::CONVOLVE, {axis}},
          .inputs = {memory.AddDense(proto::F32, {1, 1, channels, axis.image}),
                     memory.AddDense(proto::F32, {1, 1, channels, axis.size})},
          .outputs = {memory.AddDense(proto::F32, {1, 1, 1, axis.windows})}};
}

class WindowPathTest : public testing::Test {
 protected:
  // Checks a convolution and its gradients and, over the double, that cuDNN has all three or none.
  // The channels are {groups, in, out}.
  void Expect(bool by_cudnn, const std::vector<WindowAxis>& axes, ElementType type, int64_t batch,
              const Shape& channels) {
    SCOPED_TRACE(++seed_);
    const int64_t before = executions_ != nullptr ? executions_() : 0;
    WindowCase(seed_, axes).ExpectConvolutions(type, batch, channels[0], channels[1], channels[2]);
    if (executions_ != nullptr) {
      // The back end runs each once, and captures it for later steps.
      EXPECT_EQ(executions_() - before, by_cudnn ? 3 * 2 : 0);
    }
  }

  int64_t (*executions_)() = cuda::FindInDouble<int64_t()>("libcudnn.so.9",
                                                           "apccCudnnDoubleExecutions");
  int seed_ = 0;
};

TEST_F(WindowPathTest, CudnnHasFloatsWithAnyPaddingThatAHaloLeaves) {
  const WindowAxis first_shard{5, 4, 3, 1, 1, 1};
  const WindowAxis last_shard{5, 4, 3, 1, 1, 0};
  const WindowAxis dilated{9, 4, 3, 2, 2, 2};
  const WindowAxis unread_end{8, 4, 1, 2};
  for (const ElementType type : {proto::F32, proto::F64, proto::F16, proto::BF16}) {
    Expect(true, {kSame, kHalving}, type, 2, {1, 8, 16});
    Expect(true, {first_shard, unread_end}, type, 3, {2, 3, 5});
    Expect(true, {last_shard}, type, 1, {1, 4, 2});
    Expect(true, {dilated, last_shard, kSame}, type, 2, {3, 2, 3});
  }
}

TEST_F(WindowPathTest, WhatCudnnCannotDescribeIsGenerated) {
  const WindowAxis late_start{8, 4, 1, 2, 1, -1};
  const WindowAxis early_end{9, 3, 3};
  const WindowAxis wide_padding{4, 7, 2, 1, 1, 2};
  const WindowAxis pair{3, 2, 2};
  Expect(false, {late_start, kHalving}, proto::F32, 2, {1, 3, 2});
  Expect(false, {early_end}, proto::F64, 2, {2, 2, 3});
  Expect(false, {kSame, wide_padding}, proto::F16, 1, {1, 3, 2});
  Expect(false, {pair, pair, pair, pair}, proto::F32, 2, {1, 3, 2});
}

TEST_F(WindowPathTest, DepthwiseConvolutionsAreDirect) {
  // The filter's gradient is summed in shares, and then in runs of taps.
  Expect(false, {{41, 41, 3, 1, 1, 1}, {77, 39, 3, 2, 1, 1}}, proto::BF16, 3, {3, 1, 2});
  Expect(false, {{9, 9, 7, 1, 1, 3}, {9, 9, 5, 1, 1, 2}}, proto::F32, 2, {5, 1, 1});
}

TEST_F(WindowPathTest, WithoutAnEngineConvolutionsAreTiled) {
  const cuda::ScopedVariable no_engines("APCC_DOUBLE_CUDNN_NO_ENGINES", "1");
  // Several tiles each way, with ragged ends.
  Expect(false, {kSame, kHalving}, proto::F32, 4, {1, 130, 133});
  // Shares of unequal length.
  Expect(false, {{47, 23, 7, 2, 1, 2}, {19, 19, 2, 1, 2, 1}}, proto::BF16, 2, {2, 3, 5});
  // Phases that no tap reaches.
  Expect(false, {{10, 3, 2, 4, 1, 1}, {7, 3, 4, 3, 1, 2}}, proto::F64, 2, {2, 3, 2});
}

TEST_F(WindowPathTest, WarnsOnceOfEachReasonToDoWithoutCudnn) {
  if (executions_ == nullptr) GTEST_SKIP() << "only the double withholds its engines";
  const std::shared_ptr<cuda::Device> device = cuda::Device::Open(0).value();
  const auto prepare_twice = [&](const WindowAxis& axis, int64_t channels) {
    Memory memory;
    const plan::Instruction instruction = ConvolutionToOneChannel(memory, axis, channels);
    for (int i = 0; i < 2; ++i) {
      ABSL_EXPECT_OK(cuda::PrepareWindow(cuda::AlignedRequest(instruction, *device)));
    }
  };
  prepare_twice(kSame, 1);
  prepare_twice(kSame, 8);
  EXPECT_THAT(device->warnings(), testing::IsEmpty());
  prepare_twice({4, 7, 2, 1, 1, 2}, 8);
  const cuda::ScopedVariable no_engines("APCC_DOUBLE_CUDNN_NO_ENGINES", "1");
  prepare_twice(kSame, 8);
  EXPECT_THAT(device->warnings(), testing::ElementsAre(testing::HasSubstr("their padding"),
                                                       testing::HasSubstr("no engine")));
}

TEST_F(WindowPathTest, AnOldCudnnIsRefusedOnlyWhereItIsNeeded) {
  if (executions_ == nullptr) GTEST_SKIP() << "only the double can claim a version";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto convolve = [](int64_t channels) {
    Memory memory;
    std::cerr << memory.Run(ConvolutionToOneChannel(memory, kSame, channels), 1) << ";";
  };
  EXPECT_EXIT(
      {
        setenv("APCC_DOUBLE_CUDNN_VERSION", "90000", 1);
        convolve(1);
        convolve(8);
        std::_Exit(0);
      },
      testing::ExitedWithCode(0), "OK;UNIMPLEMENTED.*needs cuDNN 9.1.0 or later, but .* is 9.0.0");
}

}  // namespace
}  // namespace apcc::runtime
