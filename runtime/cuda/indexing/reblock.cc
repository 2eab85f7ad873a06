// Reblock and Iota: one launch each, over the boxes of their runs.
#include "absl/strings/str_cat.h"
#include "runtime/cuda/indexing/boxes.h"
#include "runtime/cuda/indexing/indexing.h"
#include "runtime/cuda/indexing/launch_list.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace indexing {
namespace {

// Each offset, stride and length that a vector's size must divide.
template <typename Visitor>
void ForEachMeasure(std::vector<Box>& boxes, Visitor visit) {
  for (Box& box : boxes) {
    visit(box.packed);
    visit(box.spread);
    visit(box.axes.back().size);
    for (size_t d = 0; d + 1 < box.axes.size(); ++d) {
      visit(box.axes[d].packed_stride);
      visit(box.axes[d].spread_stride);
    }
  }
}

Launch ReblockLaunch(const KernelRequest& request) {
  const auto& reblock = std::get<plan::Reblock>(request.instruction.operation);
  const int64_t width = ByteWidth(request.instruction.inputs[0].type);
  std::vector<Box> boxes = BoxesOfRegions(reblock.blocks, reblock.shard_shape);
  int64_t bytes = VectorBytes({request.input_alignments[0], request.output_alignments[0]});
  ForEachMeasure(boxes, [&](int64_t elements) { bytes = VectorBytes({bytes, elements * width}); });
  ForEachMeasure(boxes, [&](int64_t& elements) { elements = elements * width / bytes; });
  // Neighbouring blocks can share a unit.
  int64_t elements = 0;
  for (const Region& block : reblock.blocks) elements += RegionElements(block);
  return {.name = "reblock",
          .file = "reblock.cuh",
          .function = "Reblock",
          .shape = absl::StrCat(DeclareBoxes(std::move(boxes)), "  static constexpr bool kPacks = ",
                                reblock.kind != plan::Reblock::Kind::kConcat, ";\n"),
          .arguments = {Argument::Input(0, UnitType(bytes)), Argument::Output(UnitType(bytes))},
          .blocks = DivideUp(elements * width / bytes, kThreads * kItemsPerThread)};
}

Launch IotaLaunch(const plan::Instruction& instruction) {
  const plan::View& out = instruction.outputs[0];
  // The first value is an argument, so that all micro-batches share one kernel.
  std::vector<Run> values = std::get<plan::Iota>(instruction.operation).values;
  const int64_t first = values.empty() ? 0 : values.front().start;
  for (Run& run : values) run.start -= first;
  return {.name = "iota",
          .file = "reblock.cuh",
          .function = "Iota",
          .shape = DeclareBoxes(BoxesOfRuns(values)),
          .arguments = {Argument::Output(DeviceType(out.type)), Argument::Number(first)},
          .blocks = DivideUp(ElementCount(out.shape), kThreads * kItemsPerThread)};
}

}  // namespace
}  // namespace indexing

KernelOr PrepareReblock(const KernelRequest& request) {
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  list->Add(indexing::ReblockLaunch(request));
  return list;
}

KernelOr PrepareIota(const KernelRequest& request) {
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  list->Add(indexing::IotaLaunch(request.instruction));
  return list;
}

}  // namespace apcc::cuda
