// Attention and its gradients with seeded random shapes, strides and options, against plain loops.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/attention_check.h"
#include "runtime/conformance/attention_layer.h"
#include "runtime/conformance/memory.h"
#include "runtime/conformance/random_choices.h"

namespace apcc::runtime {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class RandomAttention : RandomChoices {
 public:
  explicit RandomAttention(int seed) : RandomChoices(seed) {
    type_ = OneIn(2) ? proto::F32 : kAllTypes[Below(4)];
    batch_.resize(Below(4));
    for (int64_t& size : batch_) size = OneIn(30) ? 0 : 1 + Below(batch_.size() == 3 ? 2 : 3);
    q_ = OneOf<int64_t>({0, 1, 5, 64, 70, 70, 135, 135});
    k_ = OneIn(2) && q_ > 0 ? q_ : OneOf<int64_t>({1, 7, 90, 150});
    d_ = OneOf<int64_t>({1, 3, 8});
    e_ = OneOf<int64_t>({1, 2, 9});
    op_ = {.scale = OneOf<double>({1, 0.25}),
           .biases = std::max(Below(4) - 1, 0),
           .masks = std::max(Below(4) - 1, 0),
           .hidden = OneOf<double>({-kInfinity, std::numeric_limits<float>::lowest(), -1e4}),
           .hidden_replaces = OneIn(2),
           .zero_if_all_hidden = OneIn(2),
           .dropout = OneIn(3) ? 0.3 : 0};
    inputs_ = {AddMatrices(q_, d_, true), AddMatrices(k_, d_, true), AddMatrices(k_, e_, true)};
    for (int i = 0; i < op_.biases; ++i) inputs_.push_back(AddBias());
    for (int i = 0; i < op_.masks; ++i) AddMask();
    if (!OneIn(3)) AddComparison(proto::LESS_EQUAL, /*keys_first=*/true, k_ - q_);
    if (OneIn(3)) AddComparison(proto::LESS, /*keys_first=*/false, OneOf<int64_t>({-3, -70}));
    if (OneIn(10)) AddComparison(OneIn(2) ? proto::EQUAL : proto::NOT_EQUAL, true, 0);
    if (op_.dropout > 0) {
      inputs_.push_back(AddView(proto::I64, {q_}, {OneIn(2)}, true));
      memory_.Fill(inputs_.back(), [&](const Shape&) { return Below(1 << 30) * 0x1p30; });
    }
    if (OneIn(2)) {
      outputs_ = {AddMatrices(q_, e_, false)};
    } else {
      AddGradients();
    }
  }

  void Check() { CheckAttention(memory_, {op_, 0, inputs_, outputs_}); }

 private:
  // Dimensions other than the last are in any order, and at times padded.
  plan::View AddView(ElementType type, const Shape& last, std::vector<bool> repeats,
                     bool batch_may_repeat) {
    const Shape shape = Joined(batch_, last);
    while (repeats.size() < shape.size())
      repeats.insert(repeats.begin(), batch_may_repeat && OneIn(3));
    std::vector<size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::shuffle(order.begin() + 1, order.end(), random_);
    Shape strides(shape.size(), 0);
    int64_t stride = 1;
    for (const size_t d : order) {
      if (repeats[d]) continue;
      strides[d] = stride;
      stride = stride * std::max<int64_t>(shape[d], 1) + Below(2);
    }
    return memory_.Add(type, shape, strides);
  }

  plan::View AddMatrices(int64_t rows, int64_t columns, bool may_repeat) {
    plan::View view = AddView(type_, {rows, columns}, {may_repeat && OneIn(20), false}, may_repeat);
    // The kernel copies rows that lie a large power of two apart.
    if (OneIn(8)) {
      for (size_t d = 0; d + 1 < view.shape.size(); ++d) view.strides[d] *= 512;
      view = memory_.Add(type_, view.shape, view.strides);
    }
    // Quarters, so that scores are exact, even with -1e4 added.
    memory_.Fill(view, [&](const Shape&) { return (Below(9) - 4) / 4.0; });
    return view;
  }

  plan::View AddForScores(ElementType type) {
    plan::View view = AddView(type, {q_, k_}, {OneIn(3), OneIn(8)}, true);
    if (q_ == k_ && OneIn(5)) std::swap(view.strides[batch_.size()], view.strides.back());
    return view;
  }

  plan::View AddBias() {
    plan::View view = AddForScores(OneIn(2) ? type_ : kAllTypes[Below(4)]);
    memory_.Randomize(view, random_);
    return view;
  }

  // Padding on either side, which differs along the first dimension, and at times holes.
  void AddMask() {
    const int64_t left = OneIn(2) ? Below(k_) : 0;
    const int64_t right = OneIn(2) ? Below(k_) : 0;
    const bool holes = OneIn(4);
    inputs_.push_back(AddForScores(proto::BOOL));
    memory_.Fill(inputs_.back(), [&](const Shape& at) {
      return at.back() >= left / (at[0] % 3 + 1) && at.back() < k_ - right && !(holes && OneIn(3));
    });
  }

  // Of each key's position, and each query's plus `shift`.
  void AddComparison(proto::ScalarFunction function, bool keys_first, int64_t shift) {
    const plan::View keys = AddView(proto::I64, {q_, k_}, {!OneIn(5), false}, true);
    const plan::View queries = AddView(proto::I64, {q_, k_}, {false, !OneIn(5)}, true);
    memory_.Fill(keys, [](const Shape& at) { return at.back(); });
    memory_.Fill(queries, [&](const Shape& at) { return at[batch_.size()] + shift; });
    op_.comparisons.push_back(function);
    inputs_.push_back(keys_first ? keys : queries);
    inputs_.push_back(keys_first ? queries : keys);
  }

  void AddGradients() {
    inputs_.push_back(AddMatrices(q_, e_, true));
    for (int input = 0; input < 3 + op_.biases; ++input) {
      if (OneIn(4) && !(input == 2 && op_.gradients.empty())) continue;
      const plan::View& like = inputs_[input];
      op_.gradients.push_back(input);
      outputs_.push_back(memory_.Add(like.type, like.shape, like.strides));
    }
  }

  Memory memory_;
  ElementType type_;
  Shape batch_;
  int64_t q_, k_, d_, e_;
  plan::Attention op_;
  std::vector<plan::View> inputs_;
  std::vector<plan::View> outputs_;
};

TEST(AttentionTest, RandomInstructionsMatchPlainLoops) {
  const int seeds = BackendCompilesKernels() ? 24 : 300;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomAttention(seed).Check();
  }
}

TEST(AttentionTest, CausalGroupedHeads) {
  CheckLayer({.group = 2, .queries = 130, .key_size = 32, .value_size = 48, .causal = true});
}

// In some tile of 64 by 64, the first window shows only one score, and the second hides only one.
TEST(AttentionTest, SlidingWindows) {
  for (const int64_t window : {66, 127})
    CheckLayer({.queries = 200, .causal = true, .window = window});
}

// The first queries see nothing, and so they weigh the tiles that all others skip.
TEST(AttentionTest, LeftPaddingUnderTheLowestFloat) {
  CheckLayer({.examples = 2,
              .queries = 135,
              .causal = true,
              .padding = 66,
              .hidden = std::numeric_limits<float>::lowest()});
}

TEST(AttentionTest, DropoutAndPaddingInHalfPrecision) {
  CheckLayer({.type = proto::F16,
              .group = 2,
              .queries = 70,
              .key_size = 40,
              .value_size = 24,
              .causal = true,
              .padding = 3,
              .zero_if_all_hidden = true,
              .dropout = 0.25});
}

TEST(AttentionTest, DropoutInOneTileAndInSeveral) {
  for (const int64_t keys : {12, 140}) {
    CheckLayer({.queries = keys / 2, .keys = keys, .dropout = 0.5});
  }
}

TEST(AttentionTest, HeadsTooWideForOneTile) {
  CheckLayer({.queries = 9, .keys = 20, .key_size = 260, .value_size = 132});
  CheckLayer({.type = proto::F16, .queries = 20, .keys = 9, .key_size = 24, .value_size = 136});
}

TEST(AttentionTest, BiasesThatRepeat) {
  // Along the examples, and along the queries.
  for (const Shape& strides : {Shape{0, 0, 0, 70, 1}, Shape{70, 0, 0, 0, 1}}) {
    Memory memory;
    CheckAttention(memory,
                   AttentionLayer{.examples = 2, .bias_strides = strides}.Build(memory, true));
  }
}

// Rounding moves a score by thousands, so every pass must round it as the one that found the
// maximum did. The keys fill whole tiles, and nothing is hidden.
TEST(AttentionTest, HugeScores) {
  for (const bool backward : {false, true}) {
    Memory memory;
    plan::Instruction instruction = AttentionLayer{.queries = 16}.Build(memory, backward);
    std::get<plan::Attention>(instruction.operation).scale = 1e12F / 3;
    CheckAttention(memory, instruction);
  }
}

// On a GPU, cuDNN takes these three.
TEST(AttentionTest, CausalInBfloat) {
  CheckLayer({.type = proto::BF16,
              .examples = 2,
              .key_heads = 2,
              .queries = 64,
              .key_size = 64,
              .value_size = 64,
              .causal = true});
}

TEST(AttentionTest, GroupedWindowInHalfPrecision) {
  CheckLayer({.type = proto::F16,
              .key_heads = 2,
              .group = 3,
              .queries = 75,
              .key_size = 32,
              .value_size = 32,
              .causal = true,
              .window = 20});
}

TEST(AttentionTest, CrossAttentionInHalfPrecision) {
  CheckLayer({.type = proto::F16,
              .examples = 2,
              .queries = 65,
              .keys = 90,
              .key_size = 24,
              .value_size = 16});
}

}  // namespace
}  // namespace apcc::runtime
