// The work of a CPU kernel, counted in units that each take a fixed time on a given machine.
// Kernels count their own, and `apcc calibrate` finds what each unit costs.
#ifndef APCC_IR_CLUSTER_CPU_WORK_H_
#define APCC_IR_CLUSTER_CPU_WORK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

namespace apcc {

enum class CpuUnit : uint8_t {
  // To start a kernel and its threads.
  kKernel,

  // Traffic to memory. An updated byte is written where it was read.
  kReadByte,
  kWrittenByte,
  kUpdatedByte,
  // Any of those, in a kernel whose operands fit in the cache.
  kCachedByte,
  // To start one copy of consecutive bytes, and to look one index up.
  kStretch,
  kIndex,

  // To start a fused expression's operation on a tile, and on one row of that.
  kTile,
  kTileRow,
  // One element in a vector loop.
  kVectorOperation,
  kDivision,
  kExponential,
  kTanh,
  kErf,
  kRandomNumber,
  kConversion,
  kReducedElement,
  kAccumulatedElement,
  // One element in a plain loop: dense, across cache lines, or through a function such as sin.
  kScalarOperation,
  kStridedElement,
  kLibraryCall,

  // To start a product of two matrices.
  kProduct,
  // A multiply-add, where the operands are repacked, or lie in the cache, or neither.
  kPackedMultiply,
  kCachedMultiply,
  kUnpackedMultiply,
  // What a product takes besides, for each element of its matrices.
  kLeftElement,
  kRightElement,
  kResultElement,

  // Attention's softmax, and its gradient, for one query and one key.
  kScore,
  kScoreGradient,

  // One tap of a window that is copied, added or compared, and a line of those.
  kCopiedTap,
  kAddedTap,
  kComparedTap,
  kTapLine,
};
inline constexpr size_t kCpuUnits = static_cast<size_t>(CpuUnit::kTapLine) + 1;

// As a Cluster file spells it: "read_byte".
std::string_view NameOf(CpuUnit unit);
std::optional<CpuUnit> FindCpuUnit(std::string_view name);

// A number for each unit: how many there are, or the seconds that one takes.
class CpuWork {
 public:
  CpuWork() = default;
  CpuWork(std::initializer_list<std::pair<CpuUnit, double>> counts);

  double& operator[](CpuUnit unit) { return counts_[static_cast<size_t>(unit)]; }
  double operator[](CpuUnit unit) const { return counts_[static_cast<size_t>(unit)]; }

  CpuWork& operator+=(const CpuWork& other);
  CpuWork operator*(double factor) const;
  double Dot(const CpuWork& other) const;

 private:
  std::array<double, kCpuUnits> counts_ = {};
};

}  // namespace apcc

#endif  // APCC_IR_CLUSTER_CPU_WORK_H_
