// Random choices of micro-batches, stages and schedules.
#ifndef APCC_TESTS_PROPERTY_PIPELINE_OPTIONS_H_
#define APCC_TESTS_PROPERTY_PIPELINE_OPTIONS_H_

#include "tests/property/random_case.h"
#include "tests/property/recipe.h"

namespace apcc {

// These shape the program, so they are chosen before it grows.
struct PipelineOptions {
  int microbatches = 1;
  // The size of the pipeline's axis, or 0 for none.
  int workers = 0;
  // Counted from 1: a step that is free to mix examples. Most programs end before it.
  size_t free_step = 0;
};

PipelineOptions ChoosePipelineOptions(Choices& c);

// Adds them to a finished case, with a schedule. With `workers`, the case has one mesh.
void AddPipeline(Choices& c, const PipelineOptions& options, RandomCase& test);

}  // namespace apcc

#endif  // APCC_TESTS_PROPERTY_PIPELINE_OPTIONS_H_
