// The instructions of one op of a finished program.
#ifndef APCC_COMPILER_EMIT_EMIT_OP_H_
#define APCC_COMPILER_EMIT_EMIT_OP_H_

#include "compiler/emit/instruction_writer.h"

namespace apcc {

using Instructions = google::protobuf::RepeatedPtrField<proto::Instruction>;

// Appends an instruction on the op's stream and under its name.
proto::Instruction& AddInstruction(Operation* op, PlanTables& tables, Instructions& instructions);

// Most ops have one instruction. A view has none, and a concat has one for each operand.
void EmitOp(Operation* op, PlanTables& tables, const Storage& storage, Instructions& instructions);

}  // namespace apcc

#endif  // APCC_COMPILER_EMIT_EMIT_OP_H_
