// Fused instructions: an expression, and views that share one set of loops.
#ifndef APCC_COMPILER_EMIT_EMIT_FUSED_H_
#define APCC_COMPILER_EMIT_EMIT_FUSED_H_

#include "compiler/emit/instruction_writer.h"

namespace apcc {

void EmitFusion(FusionOp op, const InstructionWriter& writer);
// Says how many of its ops come from each module, if there are several.
void NameFusedParts(FusionOp fusion, const InstructionWriter& writer);
// Copies `source`, which may be a splat, to a part of `target`'s buffer.
void EmitCopy(Value source, Value target, const StridedView& part, const InstructionWriter& writer);

}  // namespace apcc

#endif  // APCC_COMPILER_EMIT_EMIT_FUSED_H_
