// Which inputs have a batch, and where.
#ifndef APCC_PASSES_MICROBATCH_INPUTS_H_
#define APCC_PASSES_MICROBATCH_INPUTS_H_

#include <cstdint>
#include <optional>

#include "llvm/ADT/DenseMap.h"
#include "passes/microbatch/place.h"
#include "proto/job.pb.h"

namespace apcc::microbatch {

struct SplitInputs {
  // The number of micro-batches: the job's, unless the batch has fewer examples.
  int64_t count = 1;
  llvm::DenseMap<Value, Place> places;
};

// Follows the job where it names an input. Otherwise the batch is the first dimension of an input
// that runs through most of the model, and any other input has it where the two meet. Whatever the
// choice, the result stays the same. Reports an error if the job does not suit the inputs.
std::optional<SplitInputs> FindSplitInputs(ProgramOp program, const proto::Microbatches& settings);

// For the rewritten program: names a layer that works on inputs, yet is the same in all
// micro-batches.
void RemarkOnUnsplitLayers(ProgramOp program);

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_INPUTS_H_
