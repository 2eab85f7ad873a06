#include "runtime/cuda/attention/tiling.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "support/rounding.h"

namespace apcc::cuda::attention {
namespace {

constexpr int kWarpRows = 16;
constexpr int kMostRows = 64;
// A warp's sums for this many bytes in each of its rows take 64 registers of a thread.
constexpr int64_t kWidestSums = 512;
// Of a thread's 255 registers, what sums and tiles may take. Operands and addresses need the rest.
constexpr int64_t kRegisterBudget = 160;

Tiling::Columns Cut(int64_t columns, int64_t widest, bool tensor_cores) {
  const int64_t depth = tensor_cores ? 16 : 8;
  const int64_t chunks = DivideUp(columns, widest);
  return {RoundUp(DivideUp(columns, chunks), depth), chunks};
}

// The kernels assert that this is enough.
int64_t SharedBytes(const Operands& operands, const Tiling& tiling) {
  const int64_t real = ByteWidth(operands.real_type());
  const int64_t stored = tiling.tensor_cores ? ByteWidth(operands.type()) : real;
  const auto panel = [&](int64_t rows, const Tiling::Columns& columns) {
    return rows * (columns.width * stored + 16);
  };
  const int64_t exchange = tiling.tensor_cores ? 16 : real * tiling.owned * (tiling.passed + 8);
  const int64_t forward = panel(tiling.owned + tiling.passed, tiling.keys) +
                          panel(tiling.passed, tiling.values) + exchange;
  if (!operands.is_backward()) return forward;
  return forward + panel(tiling.owned, tiling.values) + 4 * real * tiling.owned;
}

int64_t Registers(const Operands& operands, const Tiling& tiling) {
  const int64_t forward = tiling.values.width + tiling.passed;
  const int64_t columns =
      forward + (operands.is_backward() ? tiling.keys.width + tiling.passed : 0);
  return columns * ByteWidth(operands.real_type()) / 8;
}

}  // namespace

absl::StatusOr<Tiling> ChooseTiling(const Operands& operands, const DeviceProperties& device) {
  Tiling tiling{.tensor_cores = ByteWidth(operands.type()) == 2 && device.compute_capability >= 80,
                .owned = kWarpRows};
  while (tiling.owned <
         std::min<int64_t>(kMostRows, std::max(operands.queries(), operands.keys()))) {
    tiling.owned *= 2;
  }
  // Each further chunk computes the scores again, so chunks are the last resort.
  for (int64_t widest = kWidestSums / ByteWidth(operands.real_type()); widest >= 16; widest /= 2) {
    tiling.keys = Cut(operands.key_size(), widest, tiling.tensor_cores);
    tiling.values = Cut(operands.value_size(), widest, tiling.tensor_cores);
    for (tiling.passed = tiling.owned; tiling.passed >= kWarpRows; tiling.passed /= 2) {
      tiling.shared_bytes = static_cast<int>(SharedBytes(operands, tiling));
      // The largest tiles are not worth having one block alone on a multiprocessor.
      const int blocks = tiling.passed == kMostRows ? 2 : 1;
      if (blocks * tiling.shared_bytes <= device.shared_bytes_per_block &&
          Registers(operands, tiling) <= kRegisterBudget) {
        return tiling;
      }
    }
  }
  return absl::UnimplementedError(absl::StrCat(
      "attention needs ", tiling.shared_bytes, " bytes of shared memory, and a block of ",
      device.name, " has ", device.shared_bytes_per_block));
}

}  // namespace apcc::cuda::attention
