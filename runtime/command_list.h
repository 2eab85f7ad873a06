// A rank's start-up or step, in the form that a back end launches: the schedule unrolled, views
// bound to addresses, and each wait paired with its signal. An instruction is prepared once,
// however often it is called.
#ifndef APCC_RUNTIME_COMMAND_LIST_H_
#define APCC_RUNTIME_COMMAND_LIST_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backend.h"
#include "runtime/rank.h"

namespace apcc::runtime {

// Gives the task of a Load that `rank` performs. Only the caller knows where values come from.
using LoadPreparer = absl::FunctionRef<absl::StatusOr<std::unique_ptr<Task>>(
    const Rank& rank, const plan::Load& load)>;

// Refers to the rank's instructions, back end and transport, and must not outlive them.
class CommandList {
 public:
  static absl::StatusOr<CommandList> ForStartUp(const Rank& rank, LoadPreparer prepare_load);
  static absl::StatusOr<CommandList> ForStep(const Rank& rank, LoadPreparer prepare_load);
  static absl::StatusOr<CommandList> ForCalls(const Rank& rank, absl::Span<const plan::Call> calls,
                                              LoadPreparer prepare_load);

  absl::Span<const Command> commands() const { return commands_; }

 private:
  absl::Status AddCall(const Rank& rank, absl::Span<const plan::Instruction> instructions,
                       const plan::Call& call, LoadPreparer prepare_load);

  std::vector<Command> commands_;
  // By instruction, and by micro-batch if the work depends on it. Null where there is no work.
  absl::flat_hash_map<std::pair<const plan::Instruction*, int>, std::unique_ptr<Task>> tasks_;
  // By instruction and slot.
  absl::node_hash_map<std::pair<const plan::Instruction*, int>, Operands> operands_;
  // The command that last signalled each event, by event and slot.
  absl::flat_hash_map<std::pair<int, int>, int64_t> signals_;
};

// "gather 'embed' in module 'transformer.wte'".
std::string NameInstruction(const plan::Instruction& instruction, int64_t rank);
// `status`, with the rank and the instruction before its message.
absl::Status Locate(const absl::Status& status, int64_t rank, const plan::Instruction& instruction);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_COMMAND_LIST_H_
