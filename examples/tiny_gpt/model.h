// A two-layer GPT over bytes, with GPT-2's architecture and parameter names.
#ifndef APCC_EXAMPLES_TINY_GPT_MODEL_H_
#define APCC_EXAMPLES_TINY_GPT_MODEL_H_

#include <cstdint>

#include "proto/program.pb.h"

namespace apcc::tiny_gpt {

inline constexpr int64_t kSequence = 32;

// Takes `x` and `labels`, both i64[batch, kSequence], and gives the scalar `loss`. Each label is
// the byte that follows its position in `x`.
proto::Program BuildModel();

}  // namespace apcc::tiny_gpt

#endif  // APCC_EXAMPLES_TINY_GPT_MODEL_H_
