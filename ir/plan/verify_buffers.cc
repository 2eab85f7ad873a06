#include <vector>

#include "absl/status/status_macros.h"
#include "ir/plan/names.h"
#include "ir/plan/verifier_rules.h"
#include "support/names/names.h"

namespace apcc::plan {
namespace {

absl::Status VerifyPlace(const RankProgram& program, int index) {
  const Buffer& buffer = program.buffers[index];
  const int64_t end = buffer.offset + buffer.slots * buffer.bytes;
  if (end > program.arena_bytes) {
    return Violation(BufferName(program, index), " ends at byte ", end, ", outside the arena of ",
                     program.arena_bytes);
  }
  const int64_t width = ByteWidth(buffer.type);
  if (buffer.offset % width != 0 || buffer.OffsetFor(1) % width != 0) {
    return Violation(BufferName(program, index), " is not aligned for ", TypeName(buffer.type));
  }
  return absl::OkStatus();
}

absl::Status VerifyHolds(const Plan& plan, const RankProgram& program, int index,
                         const proto::Tensor& tensor) {
  const Buffer& buffer = program.buffers[index];
  const int64_t count = ShardElements(plan.shardings()[tensor.sharding()], program.rank);
  if (buffer.type != tensor.type() || buffer.bytes / ByteWidth(buffer.type) < count) {
    return Violation(BufferName(program, index), " has ", buffer.bytes, " bytes of ",
                     TypeName(buffer.type), ", but its shard of tensor '", Printable(tensor.name()),
                     "' is ", TypeName(tensor.type(), {count}));
  }
  if (buffer.slots != 1) {
    return Violation(BufferName(program, index), " holds a tensor, so it cannot have slots");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status VerifyBuffers(const Plan& plan, const RankProgram& program) {
  const auto& tensors = plan.message().tensors();
  std::vector<int> buffers_of_tensor(tensors.size());
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    ABSL_RETURN_IF_ERROR(VerifyPlace(program, i));
    if (const std::optional<int> tensor = program.buffers[i].tensor) {
      ABSL_RETURN_IF_ERROR(VerifyHolds(plan, program, i, tensors[*tensor]));
      ++buffers_of_tensor[*tensor];
    }
  }
  for (int i = 0; i < tensors.size(); ++i) {
    if (plan.shardings()[tensors[i].sharding()].mesh.Contains(program.rank) &&
        buffers_of_tensor[i] != 1) {
      return Violation("tensor '", Printable(tensors[i].name()), "' has ", buffers_of_tensor[i],
                       " buffers, but needs one");
    }
  }
  return absl::OkStatus();
}

}  // namespace apcc::plan
