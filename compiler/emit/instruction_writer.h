// Adds the IR's values to an instruction as views.
#ifndef APCC_COMPILER_EMIT_INSTRUCTION_WRITER_H_
#define APCC_COMPILER_EMIT_INSTRUCTION_WRITER_H_

#include "compiler/emit/plan_tables.h"
#include "ir/dialect/ops.h"
#include "passes/fusion/views.h"
#include "passes/support/execution.h"

namespace apcc {

struct InstructionWriter {
  PlanTables& tables;
  const Storage& storage;
  proto::Instruction& instruction;

  void Fill(proto::View& view, Value value, absl::Span<const LocalSize> offset, const Loops& shape,
            const Loops& strides) const {
    tables.FillView(view, storage.BufferOf(value), ShardingOf(value).mesh, offset, shape, strides);
  }

  // For a dense value. The product of `shape` is its local size.
  void FillDense(proto::View& view, Value value, const Loops& shape) const {
    Loops strides(shape.size());
    for (size_t d = shape.size(); d > 1; --d) strides[d - 2] = strides[d - 1] * shape[d - 1];
    Fill(view, value, ViewOf(value).offset, shape, strides);
  }
  void Read(Value value, const Loops& shape) const {
    FillDense(*instruction.add_inputs(), value, shape);
  }
  void Write(Value value, const Loops& shape) const {
    FillDense(*instruction.add_outputs(), value, shape);
  }
  void Read(Value value) const { Read(value, LocalDims(value)); }
  void Write(Value value) const { Write(value, LocalDims(value)); }
};

}  // namespace apcc

#endif  // APCC_COMPILER_EMIT_INSTRUCTION_WRITER_H_
