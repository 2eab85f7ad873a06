// TopK: a few places of short rows are selected one by one, and all else is a sort.
#include <algorithm>
#include <bit>

#include "absl/strings/substitute.h"
#include "runtime/cuda/indexing/indexing.h"
#include "runtime/cuda/indexing/sort.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace indexing {
namespace {

bool SelectsInRounds(const Sort& sort) {
  // A row stays in the cache between rounds. One round needs no cache, but enough rows.
  return sort.length <= kWarp || (sort.keep <= 16 && sort.length <= 2048) ||
         (sort.keep == 1 && sort.segments * kWarp >= kBusyThreads);
}

Launch Selection(const Sort& sort) {
  const int64_t lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(DivideUp(sort.length, 4)), kWarp);
  return {.name = "select_in_rounds",
          .file = sort.file,
          .function = "SelectInRounds",
          .shape = absl::Substitute(
              "$0  using Word = $1;\n"
              "  static constexpr u64 kRows = $2, kLength = $3, kKeep = $4, kLanes = $5;\n",
              sort.keys, sort.wide ? "u64" : "u32", sort.segments, sort.length, sort.keep, lanes),
          .arguments = {sort.values, Argument::Output("i64")},
          .blocks = DivideUp(sort.segments * lanes, kThreads)};
}

void AddTopK(const plan::Instruction& instruction, LaunchList& list) {
  const plan::View& values = instruction.inputs[0];
  const Shape& places = instruction.outputs[0].shape;
  if (ElementCount(places) == 0) return;
  const Sort sort{.values = Argument::Input(0, DeviceType(values.type)),
                  .segments = values.shape[0],
                  .length = values.shape[1],
                  .keep = places[1],
                  .keys = absl::Substitute("  using Keys = indexing::TopKeys<$0>;\n",
                                           std::get<plan::TopK>(instruction.operation).smallest),
                  .file = "top_k.cuh",
                  .wide = ByteWidth(values.type) == 8 || values.shape[1] > UINT32_MAX};
  if (SelectsInRounds(sort)) {
    list.Add(Selection(sort));
  } else {
    AddSortOfPlaces(sort, list);
  }
}

}  // namespace
}  // namespace indexing

KernelOr PrepareTopK(const KernelRequest& request) {
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  indexing::AddTopK(request.instruction, *list);
  return list;
}

}  // namespace apcc::cuda
