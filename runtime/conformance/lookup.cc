// Kernels that take indices into a table, against plain loops and worked examples.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/memory.h"

namespace apcc::runtime {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// This rank holds rows 1, 2 and 5 of 7.
plan::TableRows SomeRows() { return {.total = 7, .held = {{1, 2}, {5, 1}}}; }

void ExpectLookups(ElementType type, int64_t inner, int threads) {
  const std::vector<double> global = {5, 0, 1, 5, 2, 6, 3, 2};
  const std::vector<int64_t> local = {2, -1, 0, 2, 1, -1, -1, 1};
  std::mt19937 random(inner);
  Memory memory;
  const plan::View table = memory.AddDense(type, {2, 2, 3, inner});
  const plan::View picks = memory.AddDense(type, {2, 2, 4, inner});
  const plan::View sums = memory.AddDense(type, table.shape);
  const plan::View indices = memory.AddDense(proto::I32, {2, 4}, global);
  memory.Randomize(table, random);
  const std::vector<double> base = memory.Read(table);
  std::vector<double> gathered;
  std::vector<double> scattered(base.size(), 0);
  std::vector<double> added = base;
  ForEachIndex(picks.shape, [&](const Shape& at) {
    const int64_t row = local[at[0] * 4 + at[2]];
    const int64_t element = ((at[0] * 2 + at[1]) * 3 + row) * inner + at[3];
    gathered.push_back(row < 0 ? 0 : base[element]);
    if (row < 0) return;
    scattered[element] += base[element];
    added[element] += base[element];
  });
  const auto expect = [&](const plan::Operation& operation, const std::vector<plan::View>& inputs,
                          const plan::View& output, const std::vector<double>& want) {
    ABSL_ASSERT_OK(
        memory.Run({.operation = operation, .inputs = inputs, .outputs = {output}}, threads));
    EXPECT_TRUE(memory.Read(output) == memory.Read(memory.AddDense(type, output.shape, want)))
        << TypeName(output.type, output.shape) << " from " << inputs.size() << " inputs";
  };
  expect(plan::Gather{SomeRows()}, {table, indices}, picks, gathered);
  expect(plan::ScatterAdd{SomeRows()}, {picks, indices}, sums, scattered);
  expect(plan::ScatterAdd{SomeRows()}, {picks, indices, table}, sums, added);
  expect(plan::ScatterAdd{SomeRows()}, {picks, indices, table}, table, added);
}

TEST(LookupTest, MatchesPlainLoops) {
  for (const ElementType type : kAllTypes) ExpectLookups(type, 5, 1);
  for (const int64_t inner : {0, 1, 9000}) ExpectLookups(proto::F32, inner, 3);
}

struct Lookups {
  ElementType type = proto::F32;
  // [batch, outer, picks, inner].
  Shape picks;
  plan::TableRows rows;
  ElementType index_type = proto::I64;
  // Of every view of `type`, in elements.
  int64_t shift = 0;
};

// A third of the indices are one held row, and most of the others are near 0.
std::vector<double> SkewedIndices(const plan::TableRows& rows, int64_t count,
                                  std::mt19937& random) {
  std::vector<double> indices(count);
  for (double& index : indices) {
    index = random() % 3 == 0 ? rows.held.back().start : random() % (1 + random() % rows.total);
  }
  return indices;
}

// For each row of the whole table, the rank's row or -1.
std::vector<int64_t> LocalRows(const plan::TableRows& rows) {
  std::vector<int64_t> local(rows.total, -1);
  int64_t next = 0;
  for (const Run& run : rows.held) {
    for (int64_t i = 0; i < run.length; ++i) local[run.start + i] = next++;
  }
  return local;
}

void ExpectSkewedLookups(const Lookups& lookups) {
  const auto& [type, shape, rows, index_type, shift] = lookups;
  std::mt19937 random(shape[2]);
  const std::vector<double> global = SkewedIndices(rows, shape[0] * shape[2], random);
  const std::vector<int64_t> local = LocalRows(rows);
  const Shape table_shape = {shape[0], shape[1], RegionElements({rows.held}), shape[3]};
  Memory memory;
  const auto add = [&](const Shape& sizes) {
    const plan::View view = memory.Shifted(memory.AddDense(lookups.type, sizes), lookups.shift);
    memory.Randomize(view, random);
    return view;
  };
  const plan::View indices = memory.AddDense(index_type, {shape[0], shape[2]}, global);
  const plan::View table = add(table_shape);
  const plan::View picks = add(shape);
  const std::vector<double> base = memory.Read(table);
  const std::vector<double> terms = memory.Read(picks);
  std::vector<double> gathered;
  std::vector<double> sums(base.size(), 0);
  std::vector<double> added = base;
  std::vector<double> maxima(base.size(), -kInfinity);
  ForEachIndex(shape, [&](const Shape& at) {
    const Shape& sizes = lookups.picks;
    const int64_t row = local[std::lround(global[at[0] * sizes[2] + at[2]])];
    const int64_t element = ((at[0] * sizes[1] + at[1]) * table_shape[2] + row) * sizes[3] + at[3];
    const double term = terms[gathered.size()];
    gathered.push_back(row < 0 ? 0 : base[element]);
    if (row < 0) return;
    sums[element] += term;
    added[element] += term;
    maxima[element] = std::max(maxima[element], term);
  });
  const auto expect = [&](const plan::Operation& operation, const std::vector<plan::View>& inputs,
                          const plan::View& output, const std::vector<double>& want) {
    ABSL_ASSERT_OK(memory.Run({operation, 0, inputs, {output}}, 3));
    EXPECT_TRUE(memory.Read(output) ==
                memory.Read(memory.AddDense(output.type, output.shape, want)))
        << "operation " << operation.index() << " of " << TypeName(picks.type, picks.shape);
  };
  expect(plan::Gather{rows}, {table, indices}, add(shape), gathered);
  expect(plan::ScatterAdd{rows}, {picks, indices}, add(table_shape), sums);
  if (IsFloat(type)) expect(plan::ScatterMax{rows}, {picks, indices}, add(table_shape), maxima);
  expect(plan::ScatterAdd{rows}, {picks, indices, table}, add(table_shape), added);
  expect(plan::ScatterAdd{rows}, {picks, indices, table}, table, added);
}

TEST(LookupTest, ManySkewedPicks) {
  ExpectSkewedLookups({proto::F32, {1, 1, 9001, 8}, {.total = 900, .held = {{0, 900}}}});
  ExpectSkewedLookups({proto::BF16, {2, 3, 200, 24}, {.total = 50, .held = {{3, 40}}}, proto::U8});
  ExpectSkewedLookups({proto::I64, {3, 1, 2049, 1}, SomeRows(), proto::I16});
  ExpectSkewedLookups({proto::F32, {1, 2, 33, 4}, SomeRows(), proto::U64, /*shift=*/1});
}

// Rounded after each addition, a sum of ones would stop at 256 in bf16, and at 2048 in f16.
TEST(LookupTest, SixteenBitSumsAreRoundedOnce) {
  for (const ElementType type : {proto::F16, proto::BF16}) {
    Memory memory;
    const plan::View table = memory.AddDense(type, {1, 1, 3, 1});
    const std::vector<double> ones(4096, 1);
    ABSL_ASSERT_OK(memory.Run({.operation = plan::ScatterAdd{SomeRows()},
                               .inputs = {memory.AddDense(type, {1, 1, 4096, 1}, ones),
                                          memory.AddDense(proto::I64, {1, 4096}, ones)},
                               .outputs = {table}},
                              1));
    EXPECT_THAT(memory.Read(table), ElementsAre(4096, 0, 0));
  }
}

TEST(LookupTest, OnePickInEachRow) {
  ExpectSkewedLookups({proto::F32, {300, 1, 1, 1}, {.total = 101, .held = {{0, 51}}}});
}

TEST(LookupTest, RowsInManyRuns) {
  plan::TableRows even{.total = 600};
  for (int64_t i = 0; i < 120; ++i) {
    if (i % 6 >= 2) even.held.push_back({5 * i + 1, 3});
  }
  ExpectSkewedLookups({proto::I32, {40, 1, 32, 1}, even});
  const plan::TableRows ragged{
      .total = 50, .held = {{40, 7}, {1, 1}, {3, 2}, {6, 3}, {10, 4}, {15, 5}, {21, 6}}};
  ExpectSkewedLookups({proto::I32, {40, 1, 32, 1}, ragged});
}

TEST(LookupTest, NoPicksLeaveZeros) { ExpectSkewedLookups({proto::F32, {1, 1, 0, 3}, SomeRows()}); }

TEST(LookupTest, ScatterMaxStartsFromTheLowestValue) {
  Memory memory;
  const auto scatter = [&](ElementType type, const std::vector<double>& picks) {
    const plan::View table = memory.AddDense(type, {1, 1, 3, 1});
    ABSL_EXPECT_OK(memory.Run({.operation = plan::ScatterMax{SomeRows()},
                               .inputs = {memory.AddDense(type, {1, 1, 5, 1}, picks),
                                          memory.AddDense(proto::I64, {1, 5}, {5, 1, 0, 5, 1})},
                               .outputs = {table}},
                              1));
    return memory.Read(table);
  };
  for (const ElementType type : {proto::F32, proto::F64, proto::F16, proto::BF16}) {
    EXPECT_THAT(scatter(type, {-2, kNaN, 9, -4, 3}), ElementsAre(IsNan(), -kInfinity, -2));
  }
  EXPECT_THAT(scatter(proto::I8, {-2, 1, 9, -4, 3}), ElementsAre(3, -128, -2));
  EXPECT_THAT(scatter(proto::U32, {2, 1, 9, 4, 3}), ElementsAre(3, 0, 4));
  EXPECT_THAT(scatter(proto::BOOL, {1, 0, 1, 0, 0}), ElementsAre(0, 0, 1));
}

TEST(LookupTest, AnEmptyShardGathersZeros) {
  Memory memory;
  const plan::View picks = memory.AddDense(proto::F32, {1, 1, 1, 2});
  ABSL_ASSERT_OK(memory.Run({.operation = plan::Gather{{.total = 7}},
                             .inputs = {memory.AddDense(proto::F32, {1, 1, 0, 2}),
                                        memory.AddDense(proto::U8, {1, 1}, {3})},
                             .outputs = {picks}},
                            1));
  EXPECT_THAT(memory.Read(picks), ElementsAre(0, 0));
}

TEST(LookupTest, AnIndexOutsideTheTableFails) {
  Memory memory;
  const plan::View table = memory.AddDense(proto::F32, {1, 1, 3, 2});
  const plan::View picks = memory.AddDense(proto::F32, {1, 1, 2, 2});
  const auto indices = [&](double bad) { return memory.AddDense(proto::I64, {1, 2}, {1, bad}); };
  EXPECT_THAT(memory.Run({plan::Gather{SomeRows()}, 0, {table, indices(9)}, {picks}}, 1).ToString(),
              HasSubstr("OUT_OF_RANGE: index 9 is outside a table of 7 rows"));
  EXPECT_THAT(
      memory.Run({plan::ScatterAdd{SomeRows()}, 0, {picks, indices(-1)}, {table}}, 1).ToString(),
      HasSubstr("OUT_OF_RANGE: index -1 is outside a table of 7 rows"));
  const plan::View matrices = memory.AddDense(proto::F32, {3, 2, 2});
  const plan::View vectors = memory.AddDense(proto::F32, {1, 2});
  const plan::View index = memory.AddDense(proto::I32, {1}, {7});
  EXPECT_THAT(
      memory.Run({plan::RoutedOuter{SomeRows()}, 0, {vectors, vectors, index}, {matrices}}, 1)
          .ToString(),
      HasSubstr("OUT_OF_RANGE: index 7 is outside a table of 7 rows"));
}

TEST(LookupTest, ABadIndexFailsAmongManyAndWithoutRows) {
  for (const int64_t inner : {0, 2}) {
    Memory memory;
    const plan::View indices = memory.AddDense(proto::U64, {1, 100}, std::vector<double>(100, 1));
    StoreInt(proto::U64, -1, memory.At(indices, {0, 77}));
    EXPECT_THAT(memory
                    .Run({.operation = plan::ScatterMax{SomeRows()},
                          .inputs = {memory.AddDense(proto::F32, {1, 1, 100, inner}), indices},
                          .outputs = {memory.AddDense(proto::F32, {1, 1, 3, inner})}},
                         1)
                    .ToString(),
                HasSubstr("index 18446744073709551615 is outside a table of 7 rows"));
  }
}

void ExpectRoutedProducts(ElementType type, int64_t n, int64_t k, int64_t m, bool transposed) {
  const std::vector<int64_t> local = {-1, 0, 1, -1, -1, 2, -1};
  std::mt19937 random(n + k + m);
  std::vector<double> global(n);
  for (double& index : global) index = static_cast<double>(random() % local.size());
  Memory memory;
  const plan::View indices = memory.AddDense(proto::I32, {n}, global);
  const plan::View left = memory.AddDense(type, {n, k});
  const plan::View right = memory.AddDense(type, {n, m});
  const plan::View table =
      memory.Add(type, {3, k, m}, {k * m + 8, transposed ? 1 : m, transposed ? k : 1});
  for (const plan::View& view : {left, right, table}) memory.Randomize(view, random);
  const std::vector<double> x = memory.Read(left);
  const std::vector<double> y = memory.Read(right);
  const std::vector<double> matrices = memory.Read(table);
  std::vector<double> products(n * m, 0);
  std::vector<double> sums(matrices.size(), 0);
  ForEachIndex({n, k, m}, [&](const Shape& at) {
    const int64_t row = local[static_cast<int>(global[at[0]])];
    if (row < 0) return;
    const int64_t element = (row * k + at[1]) * m + at[2];
    products[at[0] * m + at[2]] += x[at[0] * k + at[1]] * matrices[element];
    sums[element] += x[at[0] * k + at[1]] * y[at[0] * m + at[2]];
  });
  const auto expect = [&](const plan::Operation& operation, const plan::View& second,
                          const Shape& shape, const std::vector<double>& want) {
    const plan::View output = memory.AddDense(type, shape);
    ABSL_ASSERT_OK(memory.Run({operation, 0, {left, second, indices}, {output}}, 3));
    EXPECT_TRUE(memory.Read(output) == memory.Read(memory.AddDense(type, shape, want)))
        << TypeName(type, shape) << " from " << n << " vectors of " << k;
  };
  expect(plan::RoutedMatMul{SomeRows()}, table, right.shape, products);
  expect(plan::RoutedOuter{SomeRows()}, right, table.shape, sums);
}

TEST(RoutedTest, MatchesPlainLoops) {
  ForEachIndex({4, 3, 3, 2}, [](const Shape& at) {
    if (BackendCompilesKernels() && (at[0] + 2 * at[1] + 3 * at[2] + 5 * at[3]) % 7 != 0) return;
    ExpectRoutedProducts(proto::F32, at[0] * at[0], at[1], at[2], at[3] == 1);
  });
  for (const ElementType type : {proto::F32, proto::F64, proto::F16, proto::BF16, proto::I32}) {
    for (const bool transposed : {false, true}) ExpectRoutedProducts(type, 300, 37, 70, transposed);
  }
  // Whole vectors of 16 bytes, as tensor cores take them.
  ExpectRoutedProducts(proto::BF16, 1000, 136, 24, /*transposed=*/false);
  ExpectRoutedProducts(proto::F16, 200, 40, 136, /*transposed=*/true);
  ExpectRoutedProducts(proto::F32, 2100, 20, 300, /*transposed=*/false);
  ExpectRoutedProducts(proto::BOOL, 40, 3, 2, /*transposed=*/false);
}

TEST(RoutedTest, AnEmptyShardGivesZeros) {
  Memory memory;
  const plan::View products = memory.AddDense(proto::F32, {1, 2});
  ABSL_ASSERT_OK(memory.Run(
      {.operation = plan::RoutedMatMul{{.total = 7}},
       .inputs = {memory.AddDense(proto::F32, {1, 3}), memory.AddDense(proto::F32, {0, 3, 2}),
                  memory.AddDense(proto::I64, {1}, {3})},
       .outputs = {products}},
      1));
  EXPECT_THAT(memory.Read(products), ElementsAre(0, 0));
}

}  // namespace
}  // namespace apcc::runtime
