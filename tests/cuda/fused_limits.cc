// The fused kernels that only huge tensors get, on small ones.
#include "absl/status/status_macros.h"
#include "absl/status/status_matchers.h"
#include "gtest/gtest.h"
#include "runtime/conformance/fusions.h"
#include "runtime/conformance/numerics.h"
#include "runtime/cuda/fused/fused.h"
#include "tests/cuda/run_kernel.h"

namespace apcc::runtime {
namespace {

using proto::BF16;
using proto::F32;

// A sigmoid is expf, within 2 ulp, and two roundings: 3 * 2^-23 in all, which is up to 6 ulp. Sums
// are in f32, and in the test a thread adds 64 terms in a row. Each addition may lose 2^-24 of the
// running sum, which is half of the total on average.
INSTANTIATE_TEST_SUITE_P(Cuda, NumericsTest,
                         ::testing::Values(Arithmetic{.sigmoid_ulps = 6, .sum_ulps = 32}));

// With one multiprocessor, each block also takes many turns of its loops.
absl::Status CheckWithWideIndices(const plan::Instruction& instruction) {
  return fusions::Check(
      instruction, [](const plan::Instruction& placed, Memory& memory) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const auto device, cuda::Device::Open(0));
        ABSL_ASSIGN_OR_RETURN(const auto kernel,
                              cuda::PrepareFused(cuda::AlignedRequest(placed, *device),
                                                 {.multiprocessors = 1, .wide_index = 0}));
        return cuda::RunKernel(*kernel, *device, placed, memory);
      });
}

TEST(FusedLimitsTest, EverySchedulePassesWithWideIndices) {
  ABSL_EXPECT_OK(CheckWithWideIndices(fusions::AdamW({96, 64}, {1, 96})));
  ABSL_EXPECT_OK(CheckWithWideIndices(fusions::Sums({2, 40001}, F32, {{1, 0}})));
  ABSL_EXPECT_OK(CheckWithWideIndices(fusions::LayerNormGradient({45, 520}, F32)));
  ABSL_EXPECT_OK(CheckWithWideIndices(fusions::Softmax({3, 8195}, BF16)));
  ABSL_EXPECT_OK(CheckWithWideIndices(fusions::GeluGradient(403, 40, F32)));
}

}  // namespace
}  // namespace apcc::runtime
