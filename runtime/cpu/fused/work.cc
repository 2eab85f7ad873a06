#include "runtime/cpu/fused/work.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "ir/layout/element_type.h"
#include "runtime/cpu/cache_line.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {
namespace {

using enum CpuUnit;
using Step = TileProgram::Step;

CpuUnit VectorUnit(const Step& step) {
  const OpSpec& spec = step.spec;
  if (spec.kind == OpSpec::Kind::kAccumulate) {
    return step.result.column_stride == 0 ? kReducedElement : kAccumulatedElement;
  }
  if (spec.kind == OpSpec::Kind::kCast && spec.type != spec.target) return kConversion;
  switch (spec.function) {
    case proto::DIV:
    case proto::SQRT:
      return kDivision;
    case proto::EXP:
    case proto::EXPM1:
    case proto::LOG:
    case proto::LOG1P:
    case proto::SIGMOID:
      return kExponential;
    case proto::TANH:
      return kTanh;
    case proto::ERF:
      return kErf;
    case proto::RANDOM:
      return kRandomNumber;
    default:
      return spec.type == proto::I64 ? kConversion : kVectorOperation;
  }
}

CpuUnit ScalarUnit(const Step& step) {
  const proto::ScalarFunction function = step.spec.function;
  if ((function >= proto::EXP && function <= proto::ATANH) || function == proto::REMAINDER ||
      function == proto::RANDOM) {
    return kLibraryCall;
  }
  const auto skips_lines = [](const TileProgram::Operand& operand) {
    return operand.column_stride >= kCacheLine;
  };
  return skips_lines(step.result) || std::ranges::any_of(step.arguments, skips_lines)
             ? kStridedElement
             : kScalarOperation;
}

CpuUnit UnitOf(const Step& step) {
  return step.op != FindTileOp(step.spec) ? VectorUnit(step) : ScalarUnit(step);
}

double Indices(const Nest& nest) {
  double count = 1;
  for (const Dimension& dimension : nest.dimensions) count *= static_cast<double>(dimension.size);
  return count;
}

}  // namespace

CpuWork ArithmeticOf(const TileProgram& program, const Space& space) {
  const double rows = Indices(space.rows);
  const double points = rows * Indices(space.columns);
  const auto blocks = static_cast<double>(space.rows.steps());
  const auto chunks = static_cast<double>(space.columns.steps());
  CpuWork work;
  for (const TileProgram::Pass& pass : program.passes) {
    for (const Step& step : pass.row_steps) work += {{kTile, blocks}, {UnitOf(step), rows}};
    for (const Step& step : pass.point_steps) {
      work += {{kTile, blocks * chunks},
               {kTileRow, step.flat ? 0 : (rows - blocks) * chunks},
               {UnitOf(step), points}};
    }
  }
  return work;
}

CpuWork TrafficOf(absl::Span<const plan::View> inputs, absl::Span<const plan::View> outputs) {
  CpuWork work;
  for (const plan::View& view : inputs) work[kReadByte] += DistinctBytes(view);
  for (const plan::View& view : outputs) {
    work[std::ranges::count(inputs, view) > 0 ? kUpdatedByte : kWrittenByte] += DistinctBytes(view);
  }
  return work;
}

}  // namespace apcc::cpu
