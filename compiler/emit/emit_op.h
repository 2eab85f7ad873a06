// The instructions of one op of a finished program.
#ifndef APCC_COMPILER_EMIT_EMIT_OP_H_
#define APCC_COMPILER_EMIT_EMIT_OP_H_

#include "absl/container/flat_hash_map.h"
#include "compiler/emit/instruction_writer.h"
#include "passes/support/op_signature.h"

namespace apcc {

using Instructions = google::protobuf::RepeatedPtrField<proto::Instruction>;
// The instructions made so far, without names or streams, for the layers that repeat them.
using KnownKernels = absl::flat_hash_map<OpSignature, proto::Instruction>;

// Appends an instruction on the op's stream and under its name.
proto::Instruction& AddInstruction(Operation* op, PlanTables& tables, Instructions& instructions);

// Most ops have one instruction. A view has none, and a concat has one for each operand.
void EmitOp(Operation* op, PlanTables& tables, const Storage& storage, KnownKernels& known,
            Instructions& instructions);

}  // namespace apcc

#endif  // APCC_COMPILER_EMIT_EMIT_OP_H_
