#include "runtime/conformance/attention_layer.h"

#include <random>

#include "gtest/gtest.h"
#include "runtime/conformance/attention_check.h"

namespace apcc::runtime {

plan::Instruction AttentionLayer::Build(Memory& memory, bool backward) const {
  std::mt19937 random(queries);
  const auto add = [&](ElementType element, const Shape& shape, const Shape& strides,
                       auto value_at) {
    plan::View view = memory.Add(element, shape, strides);
    memory.Fill(view, value_at);
    return view;
  };
  const auto quarters = [&](const Shape&) { return static_cast<double>(random() % 9) / 4 - 1; };
  const auto add_heads = [&](int64_t rows, int64_t columns, bool is_shared) {
    const int64_t head = is_shared ? columns : group * columns;
    return add(type, {examples, key_heads, group, rows, columns},
               {rows * key_heads * head, head, is_shared ? 0 : columns, key_heads * head, 1},
               quarters);
  };
  const int64_t k = keys.value_or(queries);
  const Shape scores = {examples, key_heads, group, queries, k};
  const auto add_places = [&](size_t dimension, int64_t shift) {
    Shape strides(scores.size(), 0);
    strides[dimension] = 1;
    return add(proto::I64, scores, strides, [&](const Shape& at) { return at[dimension] + shift; });
  };

  plan::Attention op{.scale = key_size > 16 ? 0.25 : 1,
                     .biases = bias_strides ? 1 : 0,
                     .masks = padding > 0 ? 1 : 0,
                     .hidden = hidden,
                     .hidden_replaces = hidden_replaces,
                     .zero_if_all_hidden = zero_if_all_hidden,
                     .dropout = dropout,
                     .causal = causal,
                     .window = window};
  std::vector<plan::View> inputs = {add_heads(queries, key_size, false),
                                    add_heads(k, key_size, true), add_heads(k, value_size, true)};
  if (bias_strides) inputs.push_back(add(type, scores, *bias_strides, quarters));
  if (padding > 0) {
    inputs.push_back(add(proto::BOOL, scores, {k, 0, 0, 0, 1},
                         [&](const Shape& at) { return at[0] > 0 || at[4] >= padding; }));
  }
  if (causal) {
    op.comparisons.push_back(proto::LESS_EQUAL);
    inputs.insert(inputs.end(), {add_places(4, 0), add_places(3, 0)});
  }
  if (window > 0) {
    op.comparisons.push_back(proto::LESS);
    inputs.insert(inputs.end(), {add_places(3, 0), add_places(4, window)});
  }
  if (dropout > 0) {
    const Shape rows(scores.begin(), scores.end() - 1);
    inputs.push_back(add(proto::I64, rows, DenseStrides(rows),
                         [&](const Shape&) { return uint64_t{random()} * 0x10001; }));
  }
  const plan::View result = add_heads(queries, value_size, false);
  if (!backward) return {op, 0, inputs, {result}};
  std::vector<plan::View> gradients;
  for (int input = 0; input < 3 + op.biases; ++input) {
    op.gradients.push_back(input);
    gradients.push_back(memory.Add(type, inputs[input].shape, inputs[input].strides));
  }
  inputs.push_back(result);
  return {op, 0, inputs, gradients};
}

void CheckLayer(const AttentionLayer& layer) {
  for (const bool backward : {false, true}) {
    SCOPED_TRACE(backward ? "backward" : "forward");
    Memory memory;
    CheckAttention(memory, layer.Build(memory, backward));
  }
}

}  // namespace apcc::runtime
