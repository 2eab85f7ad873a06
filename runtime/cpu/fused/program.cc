#include "runtime/cpu/fused/program.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/cache_line.h"
#include "runtime/cpu/fused/dataflow.h"
#include "runtime/cpu/fused/space.h"
#include "runtime/cpu/tile/tile_op.h"
#include "support/errors.h"

namespace apcc::cpu {
namespace {

using Op = Dataflow::Op;
using Value = Dataflow::Value;
using Operand = TileProgram::Operand;
using Step = TileProgram::Step;

// Smaller views are likely to be in the L2 cache already.
constexpr int64_t kMinPrefetchedBytes = int64_t{1} << 18;

bool IsPointRegister(const Value& value) {
  return value.level == Level::kPoint && !value.view.has_value();
}

// Whether one of the ops reads an input that could be the same memory as `output`.
bool MayReadLater(const Dataflow& flow, absl::Span<const Op> later_ops, int output,
                  absl::Span<const plan::View> views, size_t inputs) {
  for (const Op& op : later_ops) {
    for (const int argument : op.arguments) {
      const std::optional<int> view = flow.values[argument].view;
      if (view.has_value() && *view < inputs && views[*view].strides == views[output].strides) {
        return true;
      }
    }
  }
  return false;
}

// Has ops write straight to an output, in place of a register that is then copied there.
void ElideStores(Dataflow& flow, absl::Span<const plan::View> views, size_t inputs,
                 const Space& space) {
  for (Dataflow::Pass& pass : flow.passes) {
    std::vector<Op>& ops = pass.point_ops;
    for (size_t i = ops.size(); i-- > 0;) {
      const std::optional<int> output = flow.values[ops[i].result].view;
      if (ops[i].spec.kind != OpSpec::Kind::kCast || !output.has_value()) continue;
      const int stored = ops[i].arguments[0];
      Value& value = flow.values[stored];
      const auto producer = std::ranges::find(ops, stored, &Op::result);
      if (!IsPointRegister(value) || producer == ops.end() || value.type != views[*output].type ||
          space.columns.last().strides[*output] != ByteWidth(value.type)) {
        continue;
      }
      const auto later_ops = absl::MakeConstSpan(ops).subspan(producer - ops.begin() + 1);
      if (MayReadLater(flow, later_ops, *output, views, inputs)) continue;
      value.view = output;
      ops.erase(ops.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
}

class Assembler {
 public:
  Assembler(const Dataflow& flow, const Space& space)
      : flow_(flow), space_(space), offsets_(flow.values.size(), 0) {}

  absl::StatusOr<TileProgram> Assemble() && {
    PlaceLastingValues();
    PlacePointValues();
    ABSL_ASSIGN_OR_RETURN(program_.uniform_steps, StepsOf(flow_.uniform_ops, Level::kUniform));
    for (const Dataflow::Pass& pass : flow_.passes) {
      if (pass.row_ops.empty() && pass.point_ops.empty()) continue;
      TileProgram::Pass& steps = program_.passes.emplace_back();
      ABSL_ASSIGN_OR_RETURN(steps.row_steps, StepsOf(pass.row_ops, Level::kRow));
      ABSL_ASSIGN_OR_RETURN(steps.point_steps, StepsOf(pass.point_ops, Level::kPoint));
    }
    return std::move(program_);
  }

 private:
  int64_t Reserve(int64_t bytes) {
    return std::exchange(program_.register_bytes, program_.register_bytes + bytes);
  }

  // Values above the level of points are small, and each keeps a place of its own.
  void PlaceLastingValues() {
    for (size_t i = 0; i < flow_.values.size(); ++i) {
      if (const std::optional<uint64_t> constant = flow_.values[i].constant) {
        offsets_[i] = Reserve(sizeof(uint64_t));
        program_.constants.push_back(*constant);
      }
    }
    program_.register_bytes = RoundUpToCacheLine(program_.register_bytes);
    for (size_t i = 0; i < flow_.values.size(); ++i) {
      const Value& value = flow_.values[i];
      if (value.level == Level::kPoint || value.view || value.constant) continue;
      const int64_t count = value.level == Level::kRow ? space_.rows.tile : 1;
      offsets_[i] = Reserve(RoundUpToCacheLine(count * ByteWidth(value.type)));
    }
  }

  // A result takes the register that was freed last, often its own argument's.
  void PlacePointValues() {
    std::vector<int> uses(flow_.values.size(), 0);
    for (const Dataflow::Pass& pass : flow_.passes) {
      for (const Op& op : pass.point_ops) {
        for (const int argument : op.arguments) ++uses[argument];
      }
    }
    const int64_t points = space_.rows.tile * space_.columns.tile;
    std::map<int64_t, std::vector<int64_t>> free_by_width;
    for (const Dataflow::Pass& pass : flow_.passes) {
      for (const Op& op : pass.point_ops) {
        for (const int argument : op.arguments) {
          const Value& value = flow_.values[argument];
          if (--uses[argument] > 0 || !IsPointRegister(value)) continue;
          free_by_width[ByteWidth(value.type)].push_back(offsets_[argument]);
        }
        if (!IsPointRegister(flow_.values[op.result])) continue;
        const int64_t width = ByteWidth(flow_.values[op.result].type);
        std::vector<int64_t>& free = free_by_width[width];
        if (free.empty()) free.push_back(Reserve(RoundUpToCacheLine(points * width)));
        offsets_[op.result] = free.back();
        free.pop_back();
      }
    }
  }

  // How an op at `level` sees the value.
  Operand OperandOf(int index, Level level) const {
    const Value& value = flow_.values[index];
    const int64_t width = ByteWidth(value.type);
    Operand operand{.base = static_cast<int>(space_.rows.last().strides.size()),
                    .offset = offsets_[index]};
    if (value.view.has_value()) {
      operand.base = *value.view;
      operand.row_stride = space_.rows.last().strides[*value.view];
      operand.column_stride = space_.columns.last().strides[*value.view];
    } else if (value.level == Level::kPoint) {
      operand.row_stride = space_.columns.tile * width;
      operand.column_stride = width;
    } else if (value.level == Level::kRow) {
      operand.row_stride = width;
    }
    if (level == Level::kRow) operand.column_stride = std::exchange(operand.row_stride, 0);
    if (level == Level::kUniform) operand.column_stride = width;
    return operand;
  }

  absl::StatusOr<std::vector<Step>> StepsOf(absl::Span<const Op> ops, Level level) const {
    std::vector<Step> steps;
    for (const Op& op : ops) {
      Step& step = steps.emplace_back();
      step.flat = level == Level::kPoint && space_.columns.steps() == 1;
      std::vector<int64_t> column_strides;
      const auto add_operand = [&](int value) {
        const Operand operand = OperandOf(value, level);
        column_strides.push_back(operand.column_stride);
        if (operand.row_stride != operand.column_stride * space_.columns.tile) step.flat = false;
        return operand;
      };
      step.result = add_operand(op.result);
      std::ranges::transform(op.arguments, step.arguments.begin(), add_operand);
      step.spec = op.spec;
      step.op = FindTileOp(op.spec, column_strides);
      if (step.op == nullptr) {
        return Invalid(proto::ScalarFunction_Name(op.spec.function), " is not defined on ",
                       TypeName(op.spec.type));
      }
    }
    return steps;
  }

  const Dataflow& flow_;
  const Space& space_;
  std::vector<int64_t> offsets_;
  TileProgram program_;
};

// The size of the view's tiles, if it is large and each tile starts where the last one ended.
std::optional<int64_t> StreamedTileBytes(const plan::View& view, int index, const Space& space) {
  const int64_t width = ByteWidth(view.type);
  const Dimension& rows = space.rows.last();
  const Dimension& columns = space.columns.last();
  int64_t bytes = width;
  for (size_t d = 0; d < view.shape.size(); ++d) bytes *= view.strides[d] == 0 ? 1 : view.shape[d];
  const bool contiguous = space.columns.steps() == 1 ? rows.strides[index] == columns.size * width
                                                     : space.rows.tile == 1;
  if (bytes < kMinPrefetchedBytes || columns.strides[index] != width || !contiguous) {
    return std::nullopt;
  }
  return space.rows.tile * space.columns.tile * width;
}

// Has the steps that work on one tile fetch the next, an equal part each.
void SpreadPrefetches(absl::Span<Step* const> steps, absl::Span<const plan::View> views,
                      const Space& space) {
  std::set<int> bases;
  for (const Step* step : steps) {
    bases.insert(step->result.base);
    for (const Operand& argument : step->arguments) {
      if (argument.column_stride != 0) bases.insert(argument.base);
    }
  }
  bases.erase(static_cast<int>(views.size()));
  const auto count = static_cast<int64_t>(steps.size());
  for (const int base : bases) {
    const std::optional<int64_t> bytes = StreamedTileBytes(views[base], base, space);
    if (!bytes.has_value()) continue;
    const auto boundary = [&](int64_t i) {
      return *bytes + RoundUpToCacheLine(*bytes * i / count);
    };
    for (int64_t i = 0; i < count; ++i) {
      steps[i]->prefetches.push_back({base, boundary(i), boundary(i + 1)});
    }
  }
}

void AddPrefetches(TileProgram& program, absl::Span<const plan::View> views, const Space& space) {
  std::vector<Step*> steps;
  for (TileProgram::Pass& pass : program.passes) {
    for (Step& step : pass.point_steps) steps.push_back(&step);
    if (space.columns.steps() > 1) SpreadPrefetches(std::exchange(steps, {}), views, space);
  }
  SpreadPrefetches(steps, views, space);
}

}  // namespace

absl::StatusOr<TileProgram> TileProgram::For(const plan::Expression& expression,
                                             absl::Span<const plan::View> views,
                                             const Space& space) {
  Dataflow flow = Dataflow::For(expression, views, space);
  ElideStores(flow, views, views.size() - expression.stores.size(), space);
  ABSL_ASSIGN_OR_RETURN(TileProgram program, Assembler(flow, space).Assemble());
  AddPrefetches(program, views, space);
  return program;
}

}  // namespace apcc::cpu
