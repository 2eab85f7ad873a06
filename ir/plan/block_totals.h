// Sums over the lists that have a block for each rank of a group. Layers share those lists, and
// reading each once keeps the verifier's time from growing with layers times ranks. Private to
// //ir/plan:verifier.
#ifndef APCC_IR_PLAN_BLOCK_TOTALS_H_
#define APCC_IR_PLAN_BLOCK_TOTALS_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "ir/plan/rank_program.h"

namespace apcc::plan {

// For one rank's program, which must outlive it.
class BlockTotals {
 public:
  struct OfMessages {
    int64_t elements = 0;
    // Those of the rank's own block.
    int64_t own_elements = 0;
    bool two_start_together = false;
  };

  explicit BlockTotals(int64_t rank) : rank_(rank) {}

  OfMessages Of(const MessageList& blocks);
  int64_t ElementsOf(const SharedList<Region>& blocks);

 private:
  int64_t rank_;
  absl::flat_hash_map<const Message*, OfMessages> messages_;
  absl::flat_hash_map<const Region*, int64_t> regions_;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_BLOCK_TOTALS_H_
