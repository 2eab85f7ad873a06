// Operands of 16 bits that are too large to stage at once. The last slice is short.
#include "gtest/gtest.h"
#include "runtime/conformance/attention_layer.h"
#include "runtime/conformance/window_case.h"
#include "runtime/cpu/kernel.h"

namespace apcc::cpu {
namespace {

TEST(SlicesTest, WindowsMatchPlainLoops) {
  runtime::WindowCase(1, {{128, 128, 1}, {129, 128, 2}}, /*threads=*/1)
      .ExpectConvolutions(proto::BF16, /*batch=*/40, /*groups=*/1, /*in=*/2, /*out=*/3);
  runtime::WindowCase(2, {{128, 64, 2, 2}, {128, 64, 2, 2}}, /*threads=*/1)
      .ExpectPools(proto::F16, /*batch=*/27, /*channels=*/3);
}

TEST(SlicesTest, AttentionMatchesPlainLoopsInLittleScratch) {
  runtime::AttentionLayer layer{.type = proto::BF16,
                                .examples = 2,
                                .key_heads = 301,
                                .group = 2,
                                .queries = 8,
                                .key_size = 64,
                                .value_size = 64,
                                .causal = true,
                                .padding = 2,
                                .zero_if_all_hidden = true,
                                .dropout = 0.25};
  runtime::CheckLayer(layer);
  runtime::Memory memory;
  const auto kernel = PrepareKernel(layer.Build(memory, /*backward=*/true), /*threads=*/1);
  // Its operands would take 11.8 MiB as f32.
  EXPECT_LT(kernel.value()->scratch_bytes(), 5 << 20);
}

}  // namespace
}  // namespace apcc::cpu
