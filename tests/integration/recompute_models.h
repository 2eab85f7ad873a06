// Models of any depth for the tests of recomputation, and what their plans keep.
#ifndef APCC_TESTS_INTEGRATION_RECOMPUTE_MODELS_H_
#define APCC_TESTS_INTEGRATION_RECOMPUTE_MODELS_H_

#include <cstdint>

#include "ir/plan/plan.h"
#include "proto/program.pb.h"

namespace apcc {

// Blocks `layers.N` of x + down(tanh(up(x))), from the input `x` of [rows, width].
proto::Program ResidualMlp(int layers, int64_t rows, int64_t width, int64_t hidden);

struct TransformerSize {
  int layers = 2;
  int64_t batch = 2;
  int64_t sequence = 6;
  int64_t width = 16;
  int64_t heads = 4;
};

// GPT's layers `h.N`, with a causal mask and all three dropouts, between two linear layers.
proto::Program Transformer(const TransformerSize& size);

proto::Program WithoutModules(proto::Program program);

// Of the buffers that rank 0's forward section writes and its backward section reads.
int64_t KeptBytes(const plan::Plan& plan);

}  // namespace apcc

#endif  // APCC_TESTS_INTEGRATION_RECOMPUTE_MODELS_H_
