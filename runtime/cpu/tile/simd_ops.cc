#include "runtime/cpu/tile/simd_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "runtime/cpu/tile/tile_op.h"

// These loops gain nothing from the variants of an instruction set, and need a fixed vector size.
#define HWY_DISABLED_TARGETS                                                                   \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_RVV | \
   HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/tile/simd_ops.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"
#include "runtime/cpu/tile/simd_i64-inl.h"
#include "runtime/cpu/tile/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace apcc::cpu::HWY_NAMESPACE {
namespace {

using IntTag = hn::RebindToSigned<FloatTag>;
using DoubleTag = hn::ScalableTag<double>;

constexpr int64_t kLanes = hn::MaxLanes(FloatTag());
constexpr int64_t kUnroll = 4;
constexpr int64_t kBlock = kUnroll * kLanes;

template <typename T>
HWY_INLINE T* RowOf(const Tile& tile, int64_t row) {
  return reinterpret_cast<T*>(tile.data + row * tile.row_stride);
}

// Applies a function of vectors to 32-bit lanes; integers travel as the bits of floats. An argument
// that repeats along the row is read from a block of copies, so that one loop serves all strides.
template <typename Function, size_t... kIndex>
HWY_INLINE void MapIndexed(const TileCall& call, std::index_sequence<kIndex...> /*indices*/) {
  constexpr FloatTag kTag;
  constexpr size_t kArity = sizeof...(kIndex);
  const Function function;
  const int64_t columns = call.columns;
  const std::array<int64_t, kArity> steps = {
      (call.arguments[kIndex].column_stride == 0 ? 0 : kBlock)...};
  HWY_ALIGN std::array<std::array<float, kBlock>, kArity> copies;
  const auto start = [&](size_t index, int64_t row) HWY_ATTR -> const float* {
    const auto* first = RowOf<const float>(call.arguments[index], row);
    if (steps[index] != 0) return first;
    float value = 0;
    hwy::CopySameSize(first, &value);
    for (int64_t i = 0; i < kBlock; i += kLanes) hn::Store(Splat(value), kTag, &copies[index][i]);
    return copies[index].data();
  };

  for (int64_t row = 0; row < call.rows; ++row) {
    std::array<const float*, kArity> in = {start(kIndex, row)...};
    auto* out = RowOf<float>(call.result, row);
    int64_t left = columns;
    for (; left >= kBlock; left -= kBlock, out += kBlock) {
      const Floats first = function(hn::LoadU(kTag, in[kIndex])...);
      const Floats second = function(hn::LoadU(kTag, in[kIndex] + kLanes)...);
      const Floats third = function(hn::LoadU(kTag, in[kIndex] + 2 * kLanes)...);
      const Floats fourth = function(hn::LoadU(kTag, in[kIndex] + 3 * kLanes)...);
      hn::StoreU(first, kTag, out);
      hn::StoreU(second, kTag, out + kLanes);
      hn::StoreU(third, kTag, out + 2 * kLanes);
      hn::StoreU(fourth, kTag, out + 3 * kLanes);
      ((in[kIndex] += steps[kIndex]), ...);
    }
    for (int64_t i = 0; i < left; i += kLanes) {
      const size_t count = left - i;
      hn::StoreN(function(hn::LoadN(kTag, in[kIndex] + i, count)...), kTag, out + i, count);
    }
  }
}

template <size_t kArity, typename Function>
void MapLoop(const TileCall& call) {
  MapIndexed<Function>(call, std::make_index_sequence<kArity>());
}

template <size_t kArity, typename Function>
TileOp Map(Function /*function*/) {
  return MapLoop<kArity, Function>;
}

// Lambdas do not inherit the instruction set of the code around them.
#define APCC_VECTOR_LAMBDA HWY_ATTR __attribute__((always_inline))
#define APCC_UNARY(result) Map<1>([](Floats a) APCC_VECTOR_LAMBDA { return result; })
#define APCC_BINARY(result) Map<2>([](Floats a, Floats b) APCC_VECTOR_LAMBDA { return result; })
#define APCC_TERNARY(result) \
  Map<3>([](Floats a, Floats b, Floats c) APCC_VECTOR_LAMBDA { return result; })

HWY_INLINE hn::Vec<IntTag> Ints(Floats bits) { return hn::BitCast(IntTag(), bits); }
HWY_INLINE Floats Bits(hn::Vec<IntTag> ints) { return hn::BitCast(FloatTag(), ints); }

template <typename Mask>
HWY_INLINE Floats Booleans(Mask mask) {
  return Bits(hn::IfThenElseZero(hn::RebindMask(IntTag(), mask), hn::Set(IntTag(), 1)));
}

HWY_INLINE Floats Select(Floats test, Floats a, Floats b) {
  return hn::IfThenElse(hn::RebindMask(FloatTag(), hn::Eq(Ints(test), hn::Zero(IntTag()))), b, a);
}

TileOp FloatFunction(proto::ScalarFunction function) {
  switch (function) {
    case proto::NEG:
      return APCC_UNARY(hn::Neg(a));
    case proto::ABS:
      return APCC_UNARY(hn::Abs(a));
    case proto::ADD:
      return APCC_BINARY(hn::Add(a, b));
    case proto::SUB:
      return APCC_BINARY(hn::Sub(a, b));
    case proto::MUL:
      return APCC_BINARY(hn::Mul(a, b));
    case proto::DIV:
      return APCC_BINARY(hn::Div(a, b));
    case proto::MAXIMUM:
      return APCC_BINARY(KeepNaN(a, KeepNaN(b, hn::Max(a, b))));
    case proto::MINIMUM:
      return APCC_BINARY(KeepNaN(a, KeepNaN(b, hn::Min(a, b))));
    case proto::EXP:
      return APCC_UNARY(Exp(a));
    case proto::LOG:
      return APCC_UNARY(Log(a));
    case proto::SQRT:
      return APCC_UNARY(hn::Sqrt(a));
    case proto::TANH:
      return APCC_UNARY(Tanh(a));
    case proto::SIGMOID:
      return APCC_UNARY(Sigmoid(a));
    case proto::ERF:
      return APCC_UNARY(Erf(a));
    case proto::FLOOR:
      return APCC_UNARY(hn::Floor(a));
    case proto::ROUND:
      return APCC_UNARY(hn::Round(a));
    case proto::LOG1P:
      return APCC_UNARY(Log1p(a));
    case proto::EXPM1:
      return APCC_UNARY(Expm1(a));
    case proto::EQUAL:
      return APCC_BINARY(Booleans(hn::Eq(a, b)));
    case proto::NOT_EQUAL:
      return APCC_BINARY(Booleans(hn::Not(hn::Eq(a, b))));
    case proto::LESS:
      return APCC_BINARY(Booleans(hn::Lt(a, b)));
    case proto::LESS_EQUAL:
      return APCC_BINARY(Booleans(hn::Le(a, b)));
    default:
      return nullptr;
  }
}

TileOp IntegerFunction(proto::ScalarFunction function) {
  switch (function) {
    case proto::ADD:
      return APCC_BINARY(Bits(hn::Add(Ints(a), Ints(b))));
    case proto::SUB:
      return APCC_BINARY(Bits(hn::Sub(Ints(a), Ints(b))));
    case proto::EQUAL:
      return APCC_BINARY(Booleans(hn::Eq(Ints(a), Ints(b))));
    case proto::NOT_EQUAL:
      return APCC_BINARY(Booleans(hn::Ne(Ints(a), Ints(b))));
    case proto::LESS:
      return APCC_BINARY(Booleans(hn::Lt(Ints(a), Ints(b))));
    case proto::LESS_EQUAL:
      return APCC_BINARY(Booleans(hn::Le(Ints(a), Ints(b))));
    case proto::AND:
      return APCC_BINARY(hn::And(a, b));
    case proto::OR:
      return APCC_BINARY(hn::Or(a, b));
    case proto::NOT:
      return APCC_UNARY(hn::Xor(a, Bits(hn::Set(IntTag(), 1))));
    default:
      return nullptr;
  }
}

float SumOfRun(const float* in, int64_t count) {
  constexpr FloatTag kTag;
  // No std::array: its constructor lacks the instruction set, which that of NEON's vectors needs.
  Floats sums[kUnroll];
  for (Floats& part : sums) part = Splat(0);
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kUnroll; ++j) {
      sums[j] = hn::Add(sums[j], hn::LoadU(kTag, in + i + j * kLanes));
    }
  }
  Floats sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; i < count; i += kLanes) sum = hn::Add(sum, hn::LoadN(kTag, in + i, count - i));
  return hn::ReduceSum(kTag, sum);
}

float MaxOfRun(const float* in, int64_t count) {
  constexpr FloatTag kTag;
  const Floats lowest = Splat(-std::numeric_limits<float>::infinity());
  Floats most = lowest;
  auto any_nan = hn::MaskFalse(kTag);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Floats a = hn::LoadU(kTag, in + i);
    const Floats b = hn::LoadU(kTag, in + i + kLanes);
    any_nan = hn::Or(any_nan, hn::IsEitherNaN(a, b));
    most = hn::Max(most, hn::Max(a, b));
  }
  for (; i < count; i += kLanes) {
    const Floats a = hn::LoadNOr(lowest, kTag, in + i, count - i);
    any_nan = hn::Or(any_nan, hn::IsNaN(a));
    most = hn::Max(most, a);
  }
  return hn::AllFalse(kTag, any_nan) ? hn::ReduceMax(kTag, most)
                                     : std::numeric_limits<float>::quiet_NaN();
}

void SumRows(const TileCall& call) {
  // No lane adds more than 32 terms before f64 takes over.
  constexpr int64_t kRun = 32 * kBlock;
  for (int64_t row = 0; row < call.rows; ++row) {
    const auto* in = RowOf<const float>(call.arguments[0], row);
    for (int64_t i = 0; i < call.columns; i += kRun) {
      *RowOf<double>(call.result, row) += SumOfRun(in + i, std::min(kRun, call.columns - i));
    }
  }
}

void MaxRows(const TileCall& call) {
  for (int64_t row = 0; row < call.rows; ++row) {
    double& total = *RowOf<double>(call.result, row);
    const double most = MaxOfRun(RowOf<float>(call.arguments[0], row), call.columns);
    if (most > total || std::isnan(most)) total = most;
  }
}

void SumColumns(const TileCall& call) {
  constexpr DoubleTag kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  const int64_t columns = call.columns;
  for (int64_t row = 0; row < call.rows; ++row) {
    const auto* in = RowOf<const float>(call.arguments[0], row);
    auto* totals = RowOf<double>(call.result, row);
    int64_t i = 0;
    HWY_UNROLL(4)
    for (; i + kStep <= columns; i += kStep) {
      const auto wide = hn::PromoteTo(kTag, hn::LoadU(hn::Rebind<float, DoubleTag>(), in + i));
      hn::StoreU(hn::Add(hn::LoadU(kTag, totals + i), wide), kTag, totals + i);
    }
    for (; i < columns; ++i) totals[i] += in[i];
  }
}

// Between dense rows of 32-bit lanes and of a narrower type.
template <typename From, typename To>
void ResizeLanes(const TileCall& call) {
  constexpr hn::Rebind<From, FloatTag> kFrom;
  constexpr hn::Rebind<To, FloatTag> kTo;
  const auto resize = [&](hn::Vec<decltype(kFrom)> lanes) APCC_VECTOR_LAMBDA {
    if constexpr (sizeof(To) > sizeof(From)) {
      return hn::PromoteTo(kTo, lanes);
    } else {
      return hn::DemoteTo(kTo, lanes);
    }
  };
  const int64_t columns = call.columns;
  for (int64_t row = 0; row < call.rows; ++row) {
    const auto* in = RowOf<const From>(call.arguments[0], row);
    auto* out = RowOf<To>(call.result, row);
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) {
      hn::StoreU(resize(hn::LoadU(kFrom, in + i)), kTo, out + i);
    }
    hn::StoreN(resize(hn::LoadN(kFrom, in + i, columns - i)), kTo, out + i, columns - i);
  }
}

TileOp FindResize(const OpSpec& spec, absl::Span<const int64_t> strides) {
  if (strides[0] != ByteWidth(spec.target) || strides[1] != ByteWidth(spec.type)) return nullptr;
  if (spec.type == proto::BOOL) return ResizeLanes<uint8_t, int32_t>;
  if (spec.type == proto::BF16) return ResizeLanes<hwy::bfloat16_t, float>;
  if (spec.type == proto::F16) return ResizeLanes<hwy::float16_t, float>;
  if (spec.type != proto::F32) return nullptr;
  if (spec.target == proto::F16) return ResizeLanes<float, hwy::float16_t>;
  return spec.target == proto::BF16 ? ResizeLanes<float, hwy::bfloat16_t> : nullptr;
}

TileOp FindAccumulate(const OpSpec& spec, int64_t result_stride, int64_t argument_stride) {
  if (spec.type != proto::F32 || argument_stride != sizeof(float)) return nullptr;
  if (result_stride == 0) return spec.reduction == proto::SUM ? SumRows : MaxRows;
  return result_stride == sizeof(double) && spec.reduction == proto::SUM ? SumColumns : nullptr;
}

TileOp FindMap(const OpSpec& spec) {
  switch (spec.kind) {
    case OpSpec::Kind::kFunction:
      if (spec.function == proto::SELECT) return APCC_TERNARY(Select(a, b, c));
      return spec.type == proto::F32 ? FloatFunction(spec.function)
                                     : IntegerFunction(spec.function);
    case OpSpec::Kind::kCast:
      if (spec.target == spec.type) return APCC_UNARY(a);
      return spec.target == proto::F32 ? APCC_UNARY(hn::ConvertTo(FloatTag(), Ints(a))) : nullptr;
    case OpSpec::Kind::kMulAdd:
      return APCC_TERNARY(hn::MulAdd(a, b, c));
    case OpSpec::Kind::kMulSub:
      return APCC_TERNARY(hn::MulSub(a, b, c));
    case OpSpec::Kind::kNegMulAdd:
      return APCC_TERNARY(hn::NegMulAdd(a, b, c));
    default:
      return nullptr;
  }
}

TileOp Find(const OpSpec& spec, absl::Span<const int64_t> strides) {
  if (spec.kind == OpSpec::Kind::kAccumulate) return FindAccumulate(spec, strides[0], strides[1]);
  if (spec.type == proto::I64) return FindI64Op(spec, strides);
  if (spec.kind == OpSpec::Kind::kCast && ByteWidth(spec.type) != ByteWidth(spec.target)) {
    return FindResize(spec, strides);
  }
  const auto dense_or_repeated = [](int64_t stride) { return stride == 0 || stride == 4; };
  const bool fits = (spec.type == proto::F32 || spec.type == proto::I32) && strides[0] == 4 &&
                    std::ranges::all_of(strides, dense_or_repeated);
  return fits ? FindMap(spec) : nullptr;
}

}  // namespace
}  // namespace apcc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace apcc::cpu {

HWY_EXPORT(Find);

TileOp FindSimdOp(const OpSpec& spec, absl::Span<const int64_t> column_strides) {
  return HWY_DYNAMIC_DISPATCH(Find)(spec, column_strides);
}

}  // namespace apcc::cpu
#endif  // HWY_ONCE
