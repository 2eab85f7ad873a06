// The tables of the schedules that have names.
#ifndef APCC_PASSES_PIPELINE_BUILT_IN_H_
#define APCC_PASSES_PIPELINE_BUILT_IN_H_

#include "passes/pipeline/table.h"

namespace apcc::pipeline {

// It can run even if every micro-batch visits all chunks in order, and then in reverse. Each chunk
// does each kind of work in ascending order of micro-batches.
Table BuiltInTable(const Problem& problem, proto::Pipeline::Schedule schedule);

}  // namespace apcc::pipeline

#endif  // APCC_PASSES_PIPELINE_BUILT_IN_H_
