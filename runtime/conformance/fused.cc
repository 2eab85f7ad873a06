// Seeded random expressions on random views, and each function, against the naive evaluator.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "absl/status/status_matchers.h"
#include "gtest/gtest.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/expression_builder.h"
#include "runtime/conformance/memory.h"
#include "runtime/conformance/naive_evaluator.h"
#include "runtime/conformance/random_choices.h"

namespace apcc::runtime {
namespace {

class RandomInstruction : RandomChoices {
 public:
  RandomInstruction(int seed, Memory& memory) : RandomChoices(seed), memory_(memory) {
    PickShape();
    reduces_rows_ = OneIn(2);
    for (int count = 1 + Below(4); count > 0; --count) AddInput();
    for (int count = Below(14); count > 0; --count) AddNode();
    std::vector<plan::Expression::Store> stores(1 + Below(3));
    for (plan::Expression::Store& store : stores) store = AddStore();
    instruction_.operation = builder_.Finish(stores, row_rank_);
  }

  const plan::Instruction& instruction() const { return instruction_; }

 private:
  ElementType PickType() { return OneIn(3) ? kAllTypes[Below(kAllTypes.size())] : proto::F32; }
  proto::Reduction PickReduction() { return OneIn(3) ? proto::MAX : proto::SUM; }
  bool InRow(size_t d) const { return d + row_rank_ >= shape_.size(); }

  // Sizes straddle a vector, a tile, the longest row that stays in registers, and the least work
  // that is shared between threads.
  void PickShape() {
    do {
      shape_.resize(Below(5));
      for (int64_t& size : shape_) {
        size = OneIn(25) ? 0 : OneOf<int64_t>({1, 1, 2, 3, 5, 8, 33, 64, 130, 1030, 4100});
      }
    } while (ElementCount(Nonempty()) > 40000);
    row_rank_ = Below(shape_.size() + 1);
  }

  Shape Nonempty() const {
    Shape shape = shape_;
    std::ranges::replace(shape, 0, 1);
    return shape;
  }

  // Mostly dense, at times permuted or padded.
  template <typename Predicate>
  plan::View AddView(ElementType type, Predicate repeats) {
    std::vector<size_t> order(shape_.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (OneIn(4)) std::ranges::shuffle(order, random_);
    const Shape sizes = Nonempty();
    Shape strides(shape_.size(), 0);
    int64_t stride = 1;
    for (const size_t d : order) {
      if (repeats(d)) continue;
      strides[d] = OneIn(8) ? stride + 1 : stride;
      stride = strides[d] * sizes[d];
    }
    return memory_.Add(type, shape_, strides);
  }

  int Note(int node) {
    const plan::Expression::Node& added = builder_.expression.nodes[node];
    same_along_row_.push_back(
        added.kind == plan::Expression::Node::Kind::kRowReduction ||
        std::ranges::all_of(added.arguments, [&](int i) { return same_along_row_[i]; }));
    return node;
  }

  void AddInput() {
    const bool by_row = OneIn(5);
    const bool broadcast = OneIn(3);
    const plan::View view = AddView(
        PickType(), [&](size_t d) { return (by_row && InRow(d)) || (broadcast && OneIn(2)); });
    memory_.Randomize(view, random_);
    builder_.Input(static_cast<int>(instruction_.inputs.size()), view.type);
    same_along_row_.push_back(by_row);
    if (!by_row && !broadcast) overwritable_.push_back(view);
    instruction_.inputs.push_back(view);
  }

  // Recent nodes are likelier, so that chains form.
  int PickNode() {
    const size_t count = same_along_row_.size();
    return std::max(Below(count), Below(count));
  }

  int PickNodeAs(ElementType type) {
    if (OneIn(6)) return Note(builder_.Constant(Below(7) - 2, type));
    const int node = PickNode();
    return builder_.TypeOf(node) == type ? node
                                         : Note(builder_.Apply(proto::CONVERT, {node}, type));
  }

  void AddNode() {
    using enum proto::ScalarFunction;
    const int a = PickNode();
    const ElementType type = builder_.TypeOf(a);
    const auto binary = [&](const std::vector<proto::ScalarFunction>& functions) {
      return builder_.Apply(OneOf(functions), {a, PickNodeAs(type)});
    };
    if (reduces_rows_ && OneIn(4)) {
      Note(builder_.Reduce(PickReduction(), a));
    } else if (OneIn(10)) {
      Note(builder_.Apply(CONVERT, {a}, PickType()));
    } else if (OneIn(10)) {
      Note(builder_.Apply(SELECT, {PickNodeAs(proto::BOOL), a, PickNodeAs(type)}));
    } else if (OneIn(10)) {
      Note(binary({EQUAL, NOT_EQUAL, LESS, LESS_EQUAL}));
    } else if (type == proto::BOOL) {
      Note(OneIn(3) ? builder_.Apply(NOT, {a}) : binary({AND, OR}));
    } else if (type == proto::I64 && OneIn(4)) {
      Note(binary({RANDOM}));
    } else if (!IsFloat(type) && OneIn(3)) {
      Note(binary({BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT}));
    } else if (OneIn(6)) {
      const bool rounds = IsFloat(type) && OneIn(3);
      Note(builder_.Apply(rounds ? OneOf<proto::ScalarFunction>({SQRT, FLOOR, ROUND})
                                 : OneOf<proto::ScalarFunction>({NEG, ABS, SIGN}),
                          {a}));
    } else {
      Note(binary({ADD, ADD, SUB, SUB, MUL, MUL, MUL, DIV, REMAINDER, MAXIMUM, MINIMUM}));
    }
  }

  plan::Expression::Store AddStore() {
    plan::Expression::Store store{.node = PickNode()};
    const ElementType type = builder_.TypeOf(store.node);
    store.per_row = same_along_row_[store.node] && OneIn(2);
    if (OneIn(3)) store.accumulate = PickReduction();
    const auto input = std::ranges::find(overwritable_, type, &plan::View::type);
    if (!reduces_rows_ && !store.per_row && !store.accumulate && input != overwritable_.end() &&
        !OneIn(3)) {
      instruction_.outputs.push_back(*input);
      overwritable_.erase(input);
    } else {
      instruction_.outputs.push_back(AddView(type, [&](size_t d) {
        return (store.per_row && InRow(d)) || (store.accumulate && OneIn(2));
      }));
    }
    return store;
  }

  Memory& memory_;
  Shape shape_;
  int row_rank_ = 0;
  bool reduces_rows_ = false;
  ExpressionBuilder builder_;
  std::vector<bool> same_along_row_;
  std::vector<plan::View> overwritable_;
  plan::Instruction instruction_;
};

// Compares every output element whose value is certain.
class FusedTest : public ::testing::Test {
 protected:
  void ExpectMatchesNaiveEvaluator(const plan::Instruction& instruction, const Memory& start) {
    Memory memory = start;
    const auto expected = EvaluateNaively(instruction, memory);
    for (const int threads : {1, 3}) {
      if (threads > 1 && BackendCompilesKernels()) break;
      memory = start;  // Buffers keep their addresses.
      ABSL_ASSERT_OK(memory.Run(instruction, threads));
      for (size_t output = 0; output < expected.size(); ++output) {
        for (const auto& [address, want] : expected[output]) {
          ++elements_;
          if (!want.certain) continue;
          ++compared_;
          const Number got = Number::Load(instruction.outputs[output].type, address);
          const bool both_nan = std::isnan(got.real) && std::isnan(want.real);
          ASSERT_TRUE(got.whole == want.whole && (got.real == want.real || both_nan))
              << threads << " threads, output " << output << ": got " << got.real << "/"
              << got.whole << ", want " << want.real << "/" << want.whole;
        }
      }
    }
  }

  void TearDown() override { EXPECT_GT(compared_, elements_ / 10 * 9); }

 private:
  int64_t elements_ = 0;
  int64_t compared_ = 0;
};

TEST_F(FusedTest, RandomExpressionsMatchTheNaiveEvaluatorExactly) {
  const int seeds = BackendCompilesKernels() ? 120 : 1500;
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    Memory start;
    const plan::Instruction instruction = RandomInstruction(seed, start).instruction();
    ASSERT_NO_FATAL_FAILURE(ExpectMatchesNaiveEvaluator(instruction, start));
  }
}

TEST_F(FusedTest, ATotalOverPartOfTheOnlyRow) {
  const Shape shape = {3, 130};
  Memory memory;
  const plan::View input = memory.AddDense(proto::F32, shape);
  std::mt19937 random(1);
  memory.Randomize(input, random);
  ExpressionBuilder builder;
  const int x = builder.Input(0);
  const int shifted = builder.Apply(proto::SUB, {x, builder.Reduce(proto::MAX, x)});
  ExpectMatchesNaiveEvaluator({.operation = builder.Finish({{shifted, proto::SUM}}, 2),
                               .inputs = {input},
                               .outputs = {memory.Add(proto::F32, shape, {1, 0})}},
                              memory);
}

// All that the naive evaluator knows exactly, of two inputs of the type.
std::vector<int> ApplyEveryFunction(ElementType type, ExpressionBuilder& builder) {
  using enum proto::ScalarFunction;
  const int a = builder.Input(0, type);
  const int b = builder.Input(1, type);
  std::vector<int> nodes = {builder.Apply(SELECT, {builder.Apply(LESS, {a, b}), a, b})};
  const auto apply = [&](const std::vector<proto::ScalarFunction>& functions,
                         const std::vector<int>& arguments) {
    for (const proto::ScalarFunction function : functions) {
      nodes.push_back(builder.Apply(function, arguments));
    }
  };
  for (const ElementType to : kAllTypes) nodes.push_back(builder.Apply(CONVERT, {a}, to));
  apply({EQUAL, NOT_EQUAL, LESS, LESS_EQUAL}, {a, b});
  if (type == proto::BOOL) {
    apply({AND, OR}, {a, b});
    apply({NOT}, {a});
    return nodes;
  }
  apply({NEG, ABS, SIGN}, {a});
  apply({ADD, SUB, MUL, DIV, REMAINDER, MAXIMUM, MINIMUM}, {a, b});
  if (IsFloat(type)) {
    apply({SQRT, FLOOR, ROUND}, {a});
  } else {
    apply({BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT}, {a, b});
  }
  return nodes;
}

TEST_F(FusedTest, EveryExactFunctionMatchesAtTheEdgesOfEveryType) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<double> edges = {
      0,    1,     -1,      2,      -2.5,    0.75,   7,       8,    31,        32,         63, 64,
      -128, 32767, -0x1p15, 0x1p31, -0x1p31, 0x1p62, -0x1p63, 1e30, kInfinity, -kInfinity, NAN};
  const Shape shape(2, std::ssize(edges));
  for (const ElementType type : kAllTypes) {
    SCOPED_TRACE(TypeName(type));
    Memory memory;
    const int buffer = memory.AddDense(type, {shape[0]}, edges).buffer;
    plan::Instruction instruction{
        .inputs = {{buffer, type, 0, shape, {1, 0}}, {buffer, type, 0, shape, {0, 1}}}};
    ExpressionBuilder builder;
    std::vector<plan::Expression::Store> stores;
    for (const int node : ApplyEveryFunction(type, builder)) {
      stores.push_back({node});
      instruction.outputs.push_back(memory.AddDense(builder.TypeOf(node), shape));
    }
    // Of the lesser of each pair, along rows and along columns.
    for (const proto::Reduction reduction : {proto::SUM, proto::MAX}) {
      for (const Shape& strides : {Shape{1, 0}, {0, 1}}) {
        stores.push_back({stores[0].node, reduction});
        instruction.outputs.push_back(memory.Add(type, shape, strides));
      }
    }
    instruction.operation = builder.Finish(stores);
    ExpectMatchesNaiveEvaluator(instruction, memory);
  }
}

}  // namespace
}  // namespace apcc::runtime
