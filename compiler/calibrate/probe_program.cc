#include "compiler/calibrate/probe_program.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "support/rounding.h"

namespace apcc::calibration {
namespace {

constexpr int64_t kAlignment = 256;

}  // namespace

plan::View ProbeBuilder::Indices(std::vector<Run> values) {
  int64_t count = 0;
  for (const Run& run : values) count += run.length;
  plan::View view = Take(kIndices, proto::I64, {count});
  program_.startup.push_back({.operation = plan::Iota{std::move(values)}, .outputs = {view}});
  return view;
}

void ProbeBuilder::Add(plan::Operation operation, std::vector<plan::View> inputs,
                       std::vector<plan::View> outputs) {
  std::vector<plan::Instruction>& probes = program_.sections.front().instructions;
  probes.push_back({.operation = std::move(operation),
                    .inputs = std::move(inputs),
                    .outputs = std::move(outputs),
                    .name = absl::StrCat("probe ", probes.size())});
  // Only between probes, so that one's operands never overlap.
  for (const Area area : {kInputs, kState, kOutputs}) {
    if (stretches_[area].next >= stretch_bytes_) stretches_[area].next = 0;
  }
}

Probes ProbeBuilder::Finish(int64_t rank) && {
  std::array<int64_t, 4> starts = {};
  for (size_t area = 0; area < starts.size(); ++area) {
    starts[area] = program_.arena_bytes;
    program_.arena_bytes += stretches_[area].bytes;
  }
  for (size_t i = 0; i < areas_.size(); ++i) program_.buffers[i].offset += starts[areas_[i]];
  program_.rank = rank;
  return {std::move(program_), starts[kOutputs]};
}

plan::View ProbeBuilder::Take(Area area, ElementType type, const Shape& shape) {
  const int64_t bytes = RoundUp(ElementCount(shape) * ByteWidth(type), kAlignment);
  Stretch& stretch = stretches_[area];
  const int64_t offset = stretch.next;
  stretch.next += bytes;
  stretch.bytes = std::max(stretch.bytes, stretch.next);
  areas_.push_back(area);
  program_.buffers.push_back({.type = type, .offset = offset, .bytes = bytes});
  return {static_cast<int>(areas_.size()) - 1, type, 0, shape, DenseStrides(shape)};
}

plan::View Viewed(plan::View view, Shape shape, Shape strides) {
  view.shape = std::move(shape);
  view.strides = std::move(strides);
  return view;
}

}  // namespace apcc::calibration
