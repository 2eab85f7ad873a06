// A GPT, by default of two layers and over bytes, with GPT-2's architecture and parameter names.
#ifndef APCC_EXAMPLES_TINY_GPT_MODEL_H_
#define APCC_EXAMPLES_TINY_GPT_MODEL_H_

#include <cstdint>

#include "proto/program.pb.h"

namespace apcc::tiny_gpt {

inline constexpr int64_t kSequence = 32;

struct Sizes {
  int layers = 2;
  int64_t width = 64;
  int64_t heads = 4;
  int64_t vocabulary = 256;
  int64_t sequence = kSequence;
  // The width inside an MLP. 0 stands for four times the model's.
  int64_t ffn = 0;
  // Of the embeddings, of attention's weights, and of what each attention and MLP adds.
  double dropout = 0;
  // Whether the head multiplies by the embedding's table.
  bool tied = true;
};

// Takes `x` and `labels`, both i64[batch, sequence], and gives the scalar `loss`. Each label is
// the byte that follows its position in `x`.
proto::Program BuildModel(const Sizes& sizes = {});

}  // namespace apcc::tiny_gpt

#endif  // APCC_EXAMPLES_TINY_GPT_MODEL_H_
