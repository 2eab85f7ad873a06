// Foresees what fusion, autodiff and recomputation will make of each op.
#ifndef APCC_COMPILER_SEARCH_OP_FACTS_H_
#define APCC_COMPILER_SEARCH_OP_FACTS_H_

#include "compiler/search/model.h"
#include "passes/blocks/forward_pass.h"
#include "passes/completion/program_graph.h"
#include "proto/job.pb.h"

namespace apcc::search {

// Sets the model's ops and segments. Its graph is that of `described`.
void DescribeOps(ProgramOp program, const completion::ProgramGraph& described,
                 const ForwardPass& forward, const proto::Job& job, Model& model);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_OP_FACTS_H_
