#include "runtime/cuda/indexing/rows.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "runtime/cuda/indexing/boxes.h"
#include "support/rounding.h"

namespace apcc::cuda::indexing {

Sort SortByRows(const plan::TableRows& rows, const plan::Instruction& instruction, int input,
                LaunchList& list) {
  const plan::View& indices = instruction.inputs[input];
  const int64_t held = RegionElements({rows.held});
  const int64_t length = indices.shape.back();
  return {.values = Argument::Input(input, DeviceType(indices.type)),
          .segments = indices.shape.size() > 1 ? indices.shape[0] : 1,
          .length = length,
          .keep = length,
          .keys = absl::Substitute("$0  static constexpr i64 kTotal = $1;\n"
                                   "  static constexpr u64 kHeld = $2;\n"
                                   "  using Keys = indexing::RowKeys<Shape>;\n",
                                   DeclareBoxes(BoxesOfRuns(rows.held)), rows.total, held),
          .file = "rows.cuh",
          .wide = std::max(held, length) > UINT32_MAX,
          .fault = list.IndexFault(indices.type, rows.total)};
}

void AddCheckOfIndices(const Sort& indices, LaunchList& list) {
  const int64_t count = indices.segments * indices.length;
  list.Add({.name = "check_indices",
            .file = indices.file,
            .function = "CheckIndices",
            .shape = indices.keys,
            .arguments = {indices.values, Argument::Number(count), indices.fault},
            .blocks = DivideUp(count, kThreads)});
}

}  // namespace apcc::cuda::indexing
