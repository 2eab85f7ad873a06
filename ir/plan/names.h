// How messages and listings name the parts of a plan.
#ifndef APCC_IR_PLAN_NAMES_H_
#define APCC_IR_PLAN_NAMES_H_

#include <cstdint>
#include <string>

#include "ir/plan/rank_program.h"

namespace apcc::plan {

// "all_reduce", "send_recv".
std::string CollectiveName(proto::CollectiveKind kind);
// "matmul", "concat", "all_gather". An exchange is "send", "recv" or "send_recv" by what `rank`
// does in it.
std::string OperationName(const Instruction& instruction, int64_t rank);

// "matmul 'fc1' (forward instruction 3)". `instruction` must be one of `program`'s.
std::string InstructionName(const RankProgram& program, const Instruction& instruction);
// The same, followed by " of buffer 'h'" if the instruction has a view.
std::string InstructionWithBuffer(const RankProgram& program, const Instruction& instruction);
// "buffer 'h'".
std::string BufferName(const RankProgram& program, int buffer);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_NAMES_H_
