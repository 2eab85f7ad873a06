// Which way a product takes on a GPU, and the ways that small products do not take by themselves.
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/conformance/plain_matmul.h"
#include "runtime/cuda/matmul/matmul.h"
#include "support/status_is.h"
#include "tests/cuda/run_kernel.h"
#include "tests/cuda/steering.h"

namespace apcc::cuda {
namespace {

using runtime::Memory;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

plan::Instruction MatMul(const std::vector<plan::View>& inputs, const plan::View& output,
                         bool relu = false) {
  return {.operation = plan::MatMul{relu}, .inputs = inputs, .outputs = {output}};
}

// With no memory behind it.
plan::View Described(int buffer, const Shape& shape, const Shape& strides) {
  return {buffer, proto::BF16, 0, shape, strides};
}

class MatMulPathTest : public testing::Test {
 protected:
  void SetUp() override {
    const absl::StatusOr<std::shared_ptr<Device>> device = Device::Open(0);
    ABSL_ASSERT_OK(device);
    device_ = *device;
  }

  KernelOr Prepare(const plan::Instruction& instruction, const PaddingLimits& limits = {}) {
    return PrepareMatMul(AlignedRequest(instruction, *device_), limits);
  }

  // Checks the result and, over the double, the number of library calls.
  void ExpectRight(const plan::Instruction& instruction, int64_t calls,
                   const PaddingLimits& limits = {}) {
    for (const plan::View& input : instruction.inputs) memory_.Randomize(input, random_);
    const std::vector<double> want = runtime::PlainMatMul(memory_, instruction);
    const KernelOr kernel = Prepare(instruction, limits);
    ABSL_ASSERT_OK(kernel);
    const int64_t before = count_ != nullptr ? count_() : 0;
    ABSL_ASSERT_OK(RunKernel(**kernel, *device_, instruction, memory_));
    EXPECT_TRUE(memory_.Read(runtime::SpanOf(instruction.outputs[0])) == want);
    if (count_ != nullptr) {
      EXPECT_EQ(count_() - before, calls);
    }
  }

  plan::View Add(const Shape& shape, const Shape& strides) {
    return memory_.Add(proto::F16, shape, strides);
  }

  std::shared_ptr<Device> device_;
  const std::string library_ = absl::StrCat("libcublasLt.so.", CUDA_VERSION / 1000);
  // How often cuBLASLt has multiplied.
  int64_t (*count_)() = FindInDouble<int64_t()>(library_, "apccCublasLtDoubleCalls");
  Memory memory_;
  std::mt19937 random_{1};
};

TEST(ProductTest, FoldsABatchThatOneOperandRepeatsAlong) {
  const plan::View weight = Described(1, {4, 3, 7, 6}, {0, 0, 1, 7});
  const Product product = Product::Of(MatMul({Described(0, {4, 3, 5, 7}, {105, 35, 7, 1}), weight},
                                             Described(2, {4, 3, 5, 6}, {90, 30, 6, 1})));
  EXPECT_TRUE(product.batch.empty());
  EXPECT_THAT((std::array{product.m.size, product.k.size, product.n.size}), ElementsAre(60, 7, 6));
}

TEST_F(MatMulPathTest, CallsTheLibraryAsSeldomAsItCan) {
  const auto batch = [&](int64_t outer, const Shape& left_strides) {
    return MatMul({Add({outer, 6, 3, 4}, left_strides), Add({outer, 6, 4, 2}, {48, 8, 2, 1})},
                  Add({outer, 6, 3, 2}, {36, 6, 2, 1}));
  };
  ExpectRight(batch(5, {72, 12, 4, 1}), 1);
  ExpectRight(batch(3, {12, 36, 4, 1}), 3);
  ExpectRight(batch(5, {12, 60, 4, 1}), 0);
}

TEST_F(MatMulPathTest, DoesWhatTheLibraryRefuses) {
  if (count_ == nullptr) GTEST_SKIP() << "only the double can be told to refuse";
  const plan::Instruction biased =
      MatMul({Add({70, 40}, {1, 70}), Add({40, 35}, {35, 1}), Add({70, 35}, {0, 1})},
             Add({70, 35}, {35, 1}), /*relu=*/true);
  const ScopedVariable no_bias("APCC_DOUBLE_CUBLASLT_REFUSE", "bias");
  ExpectRight(biased, 1);
  EXPECT_THAT(device_->warnings(), testing::Not(testing::Contains(HasSubstr("cuBLASLt"))));
  const ScopedVariable nothing("APCC_DOUBLE_CUBLASLT_REFUSE", "all");
  ExpectRight(biased, 0);
  ExpectRight(biased, 0);
  EXPECT_THAT(device_->warnings(),
              testing::Contains(HasSubstr("cuBLASLt has no algorithm")).Times(1));
}

TEST_F(MatMulPathTest, NamesALibraryThatIsTooOld) {
  if (count_ == nullptr) GTEST_SKIP() << "only the double can claim another version";
  const ScopedVariable version("APCC_DOUBLE_CUBLASLT_VERSION", "111103");
  const plan::View square = Add({2, 2}, {2, 1});
  EXPECT_THAT(Prepare(MatMul({square, square}, Add({2, 2}, {2, 1}))).status(),
              StatusIs(absl::StatusCode::kUnimplemented,
                       testing::AllOf(HasSubstr("cuBLASLt 12.0 or later"), HasSubstr("is 11.11"))));
}

// A language model's head and its two gradients, with a vocabulary of 131.
TEST_F(MatMulPathTest, PadsLinesThatAreNotAligned) {
  const PaddingLimits limits{
      .shortest_side = 8, .fewest_multiplications = 0, .scratch_bytes = 16000};
  const plan::View hidden = Add({136, 16}, {16, 1});
  const plan::View table = Add({131, 16}, {16, 1});
  const plan::View logits = Add({136, 131}, {131, 1});
  const auto transposed = [](const plan::View& view) {
    return plan::View{
        view.buffer, view.type, 0, {view.shape[1], view.shape[0]}, {1, view.strides[0]}};
  };
  ExpectRight(MatMul({hidden, transposed(table), Add({136, 131}, {0, 1})}, logits, true), 3,
              limits);
  ExpectRight(MatMul({logits, table, hidden}, hidden), 3, limits);
  ExpectRight(MatMul({transposed(logits), hidden, table}, table), 3, limits);
}

TEST_F(MatMulPathTest, PadsGpt2sHeadInBoundedScratch) {
  constexpr int64_t kTokens = 65536;
  constexpr int64_t kWords = 50257;
  const auto scratch_for = [&](int64_t words) {
    const KernelOr kernel = Prepare(
        MatMul({Described(0, {kTokens, words}, {words, 1}), Described(1, {words, 768}, {768, 1})},
               Described(2, {kTokens, 768}, {768, 1})));
    ABSL_EXPECT_OK(kernel);
    return kernel.ok() ? (*kernel)->scratch_bytes() >> 20 : -1;
  };
  EXPECT_THAT(scratch_for(kWords), testing::AllOf(testing::Gt(128), testing::Le(256)));
  EXPECT_LE(scratch_for(kWords + 47), 32);
}

TEST_F(MatMulPathTest, CompilesAKernelForSizesBeyond32Bits) {
  constexpr int64_t kRows = int64_t{1} << 32;
  const KernelOr kernel =
      Prepare(MatMul({Described(0, {kRows, 2}, {1, kRows}), Described(1, {2, 2}, {2, 1})},
                     Described(2, {kRows, 2}, {2, 1})));
  ABSL_EXPECT_OK(kernel);
  ABSL_EXPECT_OK(device_->jit().Load());
}

}  // namespace
}  // namespace apcc::cuda
