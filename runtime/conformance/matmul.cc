// Matrix products, against plain loops.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/memory.h"
#include "runtime/conformance/plain_matmul.h"

namespace apcc::runtime {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

struct Product {
  int64_t batch, m, k, n;
};

// [2, batch, rows, columns] with padded lines. If `shared`, both halves are the same matrices.
plan::View AddMatrices(Memory& memory, ElementType type, int64_t batch, int64_t rows,
                       int64_t columns, bool transposed, bool shared) {
  const int64_t pitch = (transposed ? rows : columns) + 3;
  const int64_t size = pitch * (transposed ? columns : rows);
  return memory.Add(
      type, {2, batch, rows, columns},
      {shared ? 0 : batch * size, size, transposed ? 1 : pitch, transposed ? pitch : 1});
}

// On random inputs. Whatever lies between the output's lines must stay.
testing::AssertionResult MatchesPlainLoops(Memory& memory, const std::vector<plan::View>& inputs,
                                           const plan::View& output, bool relu = false,
                                           int threads = 1) {
  std::mt19937 random(inputs[0].shape.back());
  for (const plan::View& input : inputs) memory.Randomize(input, random);
  const plan::Instruction instruction{
      .operation = plan::MatMul{relu}, .inputs = inputs, .outputs = {output}};
  const std::vector<double> want = PlainMatMul(memory, instruction);
  if (const absl::Status status = memory.Run(instruction, threads); !status.ok()) {
    return testing::AssertionFailure() << status;
  }
  const std::vector<double> got = memory.Read(SpanOf(output));
  const auto [wrong, right] = std::ranges::mismatch(got, want);
  if (wrong == got.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << TypeName(output.type, output.shape) << " has " << *wrong
                                     << " for " << *right << " at " << wrong - got.begin();
}

struct Matrices {
  // Bits 0, 1 and 2 of `transposes` are for a, b and c.
  Matrices(ElementType type, const Product& p, int transposes)
      : a(AddMatrices(memory, type, p.batch, p.m, p.k, (transposes & 1) != 0, false)),
        b(AddMatrices(memory, type, p.batch, p.k, p.n, (transposes & 2) != 0, true)),
        c(AddMatrices(memory, type, p.batch, p.m, p.n, (transposes & 4) != 0, false)) {}

  Memory memory;
  plan::View a, b, c;
};

void ExpectProduct(ElementType type, const Product& p, int transposes, int threads) {
  Matrices x(type, p, transposes);
  EXPECT_TRUE(MatchesPlainLoops(x.memory, {x.a, x.b}, x.c, false, threads))
      << "depth " << p.k << ", transposes " << transposes;
}

enum class Addend : uint8_t { kNone, kPerColumn, kPerRow, kSpread, kScalar, kMatrix, kInPlace };
constexpr std::array<Addend, 7> kAddends = {Addend::kNone,   Addend::kPerColumn, Addend::kPerRow,
                                            Addend::kSpread, Addend::kScalar,    Addend::kMatrix,
                                            Addend::kInPlace};

std::vector<plan::View> WithAddend(Memory& memory, const plan::View& a, const plan::View& b,
                                   const plan::View& c, Addend addend) {
  if (addend == Addend::kNone) return {a, b};
  if (addend == Addend::kInPlace) return {a, b, c};
  Shape strides = addend == Addend::kMatrix ? c.strides : Shape(c.shape.size(), 0);
  if (addend == Addend::kPerColumn) strides.back() = 1;
  if (addend == Addend::kPerRow) strides[strides.size() - 2] = 1;
  if (addend == Addend::kSpread) strides.back() = 3;
  return {a, b, memory.Add(c.type, c.shape, strides)};
}

void ExpectEpilogue(ElementType type, const Product& p, int transposes, Addend addend, bool relu,
                    int threads = 1) {
  Matrices x(type, p, transposes);
  EXPECT_TRUE(
      MatchesPlainLoops(x.memory, WithAddend(x.memory, x.a, x.b, x.c, addend), x.c, relu, threads))
      << "depth " << p.k << ", transposes " << transposes << ", addend " << static_cast<int>(addend)
      << ", relu " << relu;
}

TEST(MatMulTest, MatchesPlainLoopsInEveryLayout) {
  const std::vector<Product> products = {
      {1, 1, 1, 1}, {1, 1, 7, 5}, {2, 5, 7, 1},    {1, 5, 1, 7},     {1, 3, 0, 4},    {1, 0, 3, 4},
      {0, 2, 3, 4}, {1, 3, 2, 0}, {7, 33, 40, 35}, {1, 150, 70, 45}, {1, 20, 70, 300}};
  for (const Product& product : products) {
    for (int transposes = 0; transposes < 8; ++transposes) {
      for (const int threads : {1, 3}) ExpectProduct(proto::F32, product, transposes, threads);
    }
  }
}

TEST(MatMulTest, MatchesPlainLoopsInEveryNumericType) {
  for (const ElementType type : kAllTypes) {
    if (type == proto::BOOL) continue;
    ExpectProduct(type, {1, 3, 0, 4}, 0, 1);
    ExpectProduct(type, {1, 260, 5, 259}, 1, 1);
    ExpectProduct(type, {1, 9, 300, 100}, 6, 3);
  }
}

TEST(MatMulTest, AddsThePartialProductsOfACutDepth) {
  // Large enough to be packed by oneDNN only if its sides stay whole.
  constexpr int64_t kSide = 530;
  constexpr int64_t kDepth = 790;
  for (const auto& [strides, addend] : {std::pair{Shape{kSide, 1}, Addend::kNone},
                                        {{1, kSide + 1}, Addend::kPerColumn},
                                        {{kSide, 1}, Addend::kInPlace}}) {
    Memory memory;
    const plan::View a = memory.AddDense(proto::F32, {kSide, kDepth});
    const plan::View b = memory.Add(proto::F32, {kDepth, kSide}, {1, kDepth});
    const plan::View c = memory.Add(proto::F32, {kSide, kSide}, strides);
    EXPECT_TRUE(MatchesPlainLoops(memory, WithAddend(memory, a, b, c, addend), c,
                                  addend == Addend::kPerColumn, 3));
  }
}

TEST(MatMulTest, PacksPanelsWithRaggedEdges) {
  // The last panel is one column wide and one row deep.
  constexpr int64_t kRows = 128;
  constexpr int64_t kDepth = 769;
  constexpr int64_t kColumns = 385;
  for (const auto& [strides, addend] :
       {std::pair{Shape{kColumns, 1}, Addend::kNone}, {{1, kDepth}, Addend::kInPlace}}) {
    Memory memory;
    const plan::View a = memory.AddDense(proto::F32, {kRows, kDepth});
    const plan::View b = memory.Add(proto::F32, {kDepth, kColumns}, strides);
    const plan::View c = memory.AddDense(proto::F32, {kRows, kColumns});
    EXPECT_TRUE(MatchesPlainLoops(memory, WithAddend(memory, a, b, c, addend), c));
  }
}

TEST(MatMulTest, TakesVectorsWithAnyStride) {
  Memory memory;
  plan::View a = memory.AddDense(proto::F32, {3}, {1, 9, 2});
  a.shape = {1, 2};
  a.strides = {0, 2};
  const plan::View b = memory.AddDense(proto::F32, {2, 2}, {1, 2, 3, 4});
  const plan::View c = memory.Add(proto::F32, {1, 2}, {0, 5});
  ABSL_ASSERT_OK(memory.Run({.operation = plan::MatMul(), .inputs = {a, b}, .outputs = {c}}, 1));
  EXPECT_THAT(memory.Read(c), ElementsAre(7, 10));
}

TEST(MatMulTest, TakesBatchesWithAnyStrides) {
  // Of [2, 5, 6] products of 3x4 by 4x2.
  struct Strides {
    const char* name;
    Shape a, b, c;
  };
  const Shape dense_a = {360, 72, 12, 4, 1};
  const Shape dense_b = {240, 48, 8, 2, 1};
  const Shape dense_c = {180, 36, 6, 2, 1};
  const std::vector<Strides> cases = {
      {"one batch", dense_a, dense_b, dense_c},
      {"more rows", dense_a, {0, 0, 0, 2, 1}, dense_c},
      {"more rows, and a batch", dense_a, {40, 8, 0, 2, 1}, dense_c},
      {"more columns", {0, 0, 0, 4, 1}, {240, 48, 8, 1, 4}, {180, 36, 6, 1, 3}},
      {"columns that interleave", {0, 0, 0, 1, 3}, {60, 12, 2, 60, 1}, {60, 12, 2, 120, 1}},
      {"rows that would overlap", {90, 18, 3, 1, 3}, {0, 0, 0, 2, 1}, {90, 18, 3, 1, 180}},
      {"both repeat", {0, 0, 0, 4, 1}, {0, 0, 0, 2, 1}, dense_c},
      {"a few batches", {361, 72, 12, 4, 1}, dense_b, dense_c},
      {"reversed", {12, 24, 120, 4, 1}, {8, 16, 80, 2, 1}, {6, 12, 60, 2, 1}},
      {"many batches", {12, 24, 120, 4, 1}, {0, 8, 0, 1, 4}, dense_c}};
  for (const Strides& strides : cases) {
    for (const Addend addend : {Addend::kPerColumn, Addend::kMatrix}) {
      Memory memory;
      const plan::View a = memory.Add(proto::F32, {2, 5, 6, 3, 4}, strides.a);
      const plan::View b = memory.Add(proto::F32, {2, 5, 6, 4, 2}, strides.b);
      const plan::View c = memory.Add(proto::F32, {2, 5, 6, 3, 2}, strides.c);
      EXPECT_TRUE(MatchesPlainLoops(memory, WithAddend(memory, a, b, c, addend), c))
          << strides.name;
    }
  }
}

TEST(MatMulTest, TakesBatchesOfVectors) {
  for (const Shape& strides : {Shape{3, 0, 1}, {1, 7, 5}, {16, 1, 5}}) {
    Memory memory;
    const plan::View a = memory.Add(proto::F32, {5, 1, 4}, {9, 2, 2});
    const plan::View b = memory.Add(proto::F32, {5, 4, 3}, {0, 3, 1});
    const plan::View dense = memory.Add(proto::F32, {5, 1, 4}, {4, 0, 1});
    const plan::View c = memory.Add(proto::F32, {5, 1, 3}, strides);
    EXPECT_TRUE(MatchesPlainLoops(memory, {a, b}, c));
    EXPECT_TRUE(MatchesPlainLoops(memory, {dense, b}, c));
  }
}

TEST(MatMulTest, TakesViewsThatAreNotAligned) {
  for (const ElementType type : {proto::F32, proto::BF16}) {
    for (const Addend addend : {Addend::kPerColumn, Addend::kMatrix}) {
      for (int shifted = 0; shifted < 4; ++shifted) {
        Memory memory;
        const plan::View a = memory.AddDense(type, {8, 16});
        const plan::View b = memory.AddDense(type, {16, 24});
        const plan::View c = memory.AddDense(type, {8, 24});
        std::vector<plan::View> views = WithAddend(memory, a, b, c, addend);
        views.push_back(c);
        views[shifted] = memory.Shifted(views[shifted], 1);
        EXPECT_TRUE(MatchesPlainLoops(memory, {views[0], views[1], views[2]}, views[3])) << shifted;
      }
    }
  }
}

TEST(MatMulTest, AppliesEveryEpilogue) {
  int turn = 0;
  for (const ElementType type : {proto::F32, proto::F64, proto::BF16, proto::I8}) {
    for (const Addend addend : kAddends) {
      for (const int transposes : {1, 6}) {
        for (const bool relu : {false, true}) {
          if (BackendCompilesKernels() && type != proto::F32 && ++turn % 5 != 0) continue;
          ExpectEpilogue(type, {2, 5, 23, 17}, transposes, addend, relu);
        }
      }
    }
  }
}

TEST(MatMulTest, AppliesEpiloguesToThinAndLargeProducts) {
  for (const Addend addend : {Addend::kPerColumn, Addend::kMatrix, Addend::kInPlace}) {
    for (const Product& product : {Product{1, 3, 0, 4}, {2, 1, 7, 5}, {2, 5, 7, 1}, {1, 0, 3, 4}}) {
      ExpectEpilogue(proto::F32, product, 0, addend, addend == Addend::kInPlace);
    }
    // Threads cut these, and leave a last piece of one line.
    for (const int transposes : {0, 4}) {
      ExpectEpilogue(proto::F32, {1, 32, 3000, 33}, transposes, addend, false, 3);
      ExpectEpilogue(proto::F32, {1, 33, 3000, 32}, transposes, addend, false, 3);
    }
  }
}

TEST(MatMulTest, ReluKeepsNan) {
  for (const ElementType type : {proto::F32, proto::F16}) {
    Memory memory;
    const plan::View a = memory.AddDense(type, {2, 1}, {NAN, -1});
    const plan::View b = memory.AddDense(type, {1, 2}, {1, 2});
    plan::View bias = memory.AddDense(type, {2, 2}, {3, 1});
    bias.strides = {0, 1};
    const plan::View c = memory.AddDense(type, {2, 2});
    ABSL_ASSERT_OK(memory.Run(
        {.operation = plan::MatMul{.relu = true}, .inputs = {a, b, bias}, .outputs = {c}}, 1));
    EXPECT_THAT(memory.Read(c), ElementsAre(IsNan(), IsNan(), 2, 0));
  }
}

TEST(MatMulTest, LosesNoPrecisionOnTheWay) {
  // The first half sums to 2049, which no 16-bit float holds. TF32 does not hold 1 + 2^-20.
  constexpr int64_t kSide = 16;
  constexpr int64_t kHalf = 2052;
  for (const auto& [type, first] :
       {std::pair{proto::F16, 1.0}, {proto::BF16, 1.0}, {proto::F32, 1 + 0x1p-20}}) {
    std::vector<double> row(2 * kHalf, 0);
    if (type != proto::F32) {
      std::fill_n(row.begin() + 1, 2048, 1);
      std::fill_n(row.begin() + kHalf, 2048, -1);
    }
    row[0] = first;
    std::vector<double> rows;
    for (int64_t i = 0; i < kSide; ++i) rows.insert(rows.end(), row.begin(), row.end());
    Memory memory;
    const plan::View a = memory.AddDense(type, {kSide, 2 * kHalf}, rows);
    const plan::View b = memory.AddDense(type, {2 * kHalf, kSide}, std::vector(rows.size(), 1.0));
    const plan::View c = memory.AddDense(type, {kSide, kSide});
    ABSL_ASSERT_OK(memory.Run({.operation = plan::MatMul(), .inputs = {a, b}, .outputs = {c}}, 1));
    EXPECT_THAT(memory.Read(c), Each(first)) << TypeName(type);
  }
}

}  // namespace
}  // namespace apcc::runtime
