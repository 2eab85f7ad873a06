// Scan: one launch for many lines. Few long ones are cut into chunks, whose totals are scanned too.
#include <algorithm>
#include <bit>

#include "absl/strings/substitute.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/indexing/indexing.h"
#include "runtime/cuda/indexing/launch_list.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace indexing {
namespace {

// Elements of a lane in a chunk.
constexpr int64_t kChunkSteps = 32;
// A lane takes no more, even where there are enough lines, since a long sum loses precision.
constexpr int64_t kMostSteps = 1024;

void AddScan(const plan::Scan& scan, ElementType type, const Shape& shape, const Argument& in,
             const Argument& out, LaunchList& list) {
  const int64_t lines = shape[0] * shape[2];
  const int64_t length = shape[1];
  // A sector of memory holds eight f32, so a shorter `inner` is read better along the line.
  const int64_t lanes =
      shape[2] >= 8 ? 1 : std::min<int64_t>(std::bit_ceil<uint64_t>(length), kWarp);
  const int64_t most_steps = lines * lanes >= kBusyThreads ? kMostSteps : kChunkSteps;
  const int64_t chunk = length <= 2 * most_steps * lanes ? length : most_steps * lanes;
  const int64_t chunks = DivideUp(length, chunk);
  const auto add = [&](bool only_totals, const Argument& of_chunks) {
    list.Add({.name = only_totals ? "scan_totals" : "scan",
              .file = "scan.cuh",
              .function = "ScanChunks",
              .shape = absl::Substitute(
                  "  static constexpr u64 kOuter = $0, kLength = $1, kInner = $2, kChunk = $3;\n"
                  "  static constexpr int kLanes = $4;\n"
                  "  static constexpr bool kReverse = $5, kExclusive = $6, kOnlyTotals = $7;\n",
                  shape[0], length, shape[2], chunk, lanes, scan.reverse,
                  scan.exclusive && !only_totals, only_totals),
              .arguments = {in, out, of_chunks},
              .blocks = DivideUp(lines * chunks * lanes, kThreads)});
  };

  const ElementType wide = WideType(type);
  if (chunks == 1) return add(/*only_totals=*/false, Argument::Null(DeviceType(wide)));
  const Argument totals = list.Scratch(DeviceType(wide), lines * chunks * ByteWidth(wide));
  const Argument carries = list.Scratch(DeviceType(wide), lines * chunks * ByteWidth(wide));
  add(/*only_totals=*/true, totals);
  AddScan({.exclusive = true}, wide, {shape[0], chunks, shape[2]}, totals, carries, list);
  add(/*only_totals=*/false, carries);
}

}  // namespace
}  // namespace indexing

KernelOr PrepareScan(const KernelRequest& request) {
  using indexing::Argument;
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  const plan::View& in = request.instruction.inputs[0];
  if (ElementCount(in.shape) > 0) {
    indexing::AddScan(std::get<plan::Scan>(request.instruction.operation), in.type, in.shape,
                      Argument::Input(0, DeviceType(in.type)),
                      Argument::Output(DeviceType(in.type)), *list);
  }
  return list;
}

}  // namespace apcc::cuda
