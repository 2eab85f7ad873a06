// What the verifier can demand of an instruction's views. Private to //ir/plan:verifier.
#ifndef APCC_IR_PLAN_VIEW_RULES_H_
#define APCC_IR_PLAN_VIEW_RULES_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "ir/plan/names.h"
#include "ir/plan/verifier_rules.h"

namespace apcc::plan {

// No message says where the instruction is.
struct ViewRules {
  template <typename... Parts>
  absl::Status BadView(const View& view, const Parts&... parts) const {
    return Violation("its view ", TypeName(view.type, view.shape), " of ",
                     BufferName(program, view.buffer), " ", parts...);
  }

  absl::Status ExpectViews(size_t inputs, size_t outputs) const;
  absl::Status ExpectRank(const View& view, size_t rank) const;
  absl::Status Expect(const View& view, ElementType type, const Shape& shape) const;
  absl::Status ExpectDense(const View& view, ElementType type, const Shape& shape) const;
  // Dense, in any shape.
  absl::Status ExpectElements(const View& view, ElementType type, int64_t count) const;
  // Dense, and as large as the rank's shard under one of Plan.shardings.
  absl::Status ExpectShard(const View& view, ElementType type, int sharding) const;
  // Dense, of any integer type.
  absl::Status ExpectIndices(const View& view, const Shape& shape) const;
  // The last two dimensions, which must be there, are row-major or column-major.
  absl::Status ExpectMatrix(const View& view) const;

  const Plan& plan;
  const RankProgram& program;
  const std::vector<View>& in;
  const std::vector<View>& out;
  BlockTotals& totals;
};

absl::Status VerifyWindow(const ViewRules& views, const Window& window);
absl::Status VerifyAttention(const ViewRules& views, const Attention& attention);
absl::Status VerifyCollective(const ViewRules& views, const Collective& collective);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_VIEW_RULES_H_
