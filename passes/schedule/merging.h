// Makes one collective of several.
#ifndef APCC_PASSES_SCHEDULE_MERGING_H_
#define APCC_PASSES_SCHEDULE_MERGING_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Whether one call can carry the tensors of both.
bool CanMerge(CollectiveOp a, CollectiveOp b);

// Replaces `members`, which are in program order, by one op in the place of the last, and with its
// marks. No result may be read before that place.
CollectiveOp MergeCollectives(ArrayRef<CollectiveOp> members);

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_MERGING_H_
