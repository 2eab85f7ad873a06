// Llama 3 without weights, under Hugging Face's names. A matrix is [inputs, outputs].
#ifndef APCC_BENCHMARKS_LLAMA_H_
#define APCC_BENCHMARKS_LLAMA_H_

#include <cstdint>

#include "proto/program.pb.h"

namespace apcc::llama {

// By default those of the 8B model.
struct Sizes {
  int layers = 32;
  int64_t width = 4096;
  int64_t heads = 32;
  int64_t key_heads = 8;
  int64_t ffn = 14336;
  int64_t vocabulary = 128256;
  int64_t sequence = 8192;
};

// Takes `x` and `labels`, both i64[batch, sequence], and gives the scalar `loss`.
proto::Program BuildModel(const Sizes& sizes = {});

}  // namespace apcc::llama

#endif  // APCC_BENCHMARKS_LLAMA_H_
