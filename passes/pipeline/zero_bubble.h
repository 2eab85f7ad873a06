// Fills a pipeline's bubbles with weight gradients, as ZB-H1 of "Zero Bubble Pipeline Parallelism".
#ifndef APCC_PASSES_PIPELINE_ZERO_BUBBLE_H_
#define APCC_PASSES_PIPELINE_ZERO_BUBBLE_H_

#include "passes/pipeline/table.h"

namespace apcc::pipeline {

// Adds weight gradients to a table of forward and backward work. Worker k puts each off until k
// more backward passes have run, which leaves it work for the time in which the k workers before
// it finish. It puts off fewer if it would hold more than the hungriest worker does without delay.
Table AddWeightGradients(const Problem& problem, const Table& table);

}  // namespace apcc::pipeline

#endif  // APCC_PASSES_PIPELINE_ZERO_BUBBLE_H_
