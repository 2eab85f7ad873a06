#include "runtime/cpu/attention/block.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>

#include "ir/layout/element_type.h"
#include "ir/layout/random.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/attention/apply.h"
#include "runtime/cpu/attention/operands.h"
#include "runtime/cpu/attention/visibility.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {
namespace {

using Operands = AttentionOperands;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// No score can make up for a `hidden` that is this low. It could for -1e4.
constexpr double kOverwhelming = -1e30;
// In bytes. Rows that lie a multiple of this apart are worth copying to a better Pitch.
constexpr int64_t kEvictingStride = 2048;

// Offsets in a thread's scratch.
struct Parts {
  explicit Parts(const Operands& operands) {
    const int64_t width = ByteWidth(operands.type());
    const int64_t matrix = operands.block_rows() * Pitch(operands.keys() * width);
    const int64_t columns = std::max(operands.key_size(), operands.value_size());
    const bool drops = operands.op.dropout > 0;
    const int64_t row = drops ? operands.keys() * int64_t{sizeof(int64_t)} : 0;
    ScratchLayout layout;
    visibility = layout.Add(Visibility::ScratchBytes(operands));
    gemm = layout.Add(GemmScratchBytes(operands.type(), /*depth=*/1));
    operand = layout.Add(std::max(operands.block_rows(), operands.keys()) * Pitch(columns * width));
    weights = layout.Add(matrix);
    spare = layout.Add(matrix);
    slopes = layout.Add(operands.op.gradients.empty() ? 0 : matrix);
    factors = layout.Add(drops ? matrix : 0);
    counters = layout.Add(row);
    bits = layout.Add(row);
    dropped = layout.Add(row);
    bytes = layout.bytes();
  }

  int64_t visibility, gemm, operand, weights, spare, slopes, factors, counters, bits, dropped,
      bytes;
};

// Matrices in scratch have a row for each query and a column for each of `keys_`.
template <typename T>
class Block {
 public:
  Block(const Operands& operands, const KernelCall& call, const QueryBlock& block,
        std::byte* scratch)
      : operands_(operands),
        op_(operands.op),
        call_(call),
        block_(block),
        scratch_(scratch),
        parts_(operands),
        visibility_(operands, call, scratch + parts_.visibility),
        keys_{0, operands.keys()} {}

  void Run() {
    if (op_.hidden_replaces || op_.hidden <= kOverwhelming) keys_ = block_.sight.some;
    Score();
    if (keys_.size() < operands_.keys() && HiddenKeysMayWeigh()) {
      keys_ = {0, operands_.keys()};
      Score();
    }
    Normalize();
    if (op_.dropout > 0) DrawFactors();
    if (op_.gradients.empty()) return WriteResult();
    if (keys_.size() > 0) AddGradients();
  }

 private:
  Matrix Part(int64_t offset, int64_t rows, int64_t columns) const {
    return {{scratch_ + offset, Pitch(columns * int64_t{sizeof(T)}), sizeof(T)}, rows, columns};
  }
  Matrix Part(int64_t offset) const { return Part(offset, block_.queries.size(), keys_.size()); }
  Matrix Input(int input) const { return operands_.Input(call_, input, block_.batch); }
  Matrix Queries() const { return Input(Operands::kQueries).Rows(block_.queries); }
  Matrix Keys() const { return Input(Operands::kKeys).Rows(keys_); }
  Matrix Values() const { return Input(Operands::kValues).Rows(keys_); }
  Matrix ForScores(const Matrix& whole) const { return whole.Rows(block_.queries).Columns(keys_); }

  OpSpec Function(proto::ScalarFunction function) const {
    return OpSpec::Function(function, operands_.type());
  }
  void Update(proto::ScalarFunction function, const Matrix& matrix, const Tile& other) const {
    Apply(Function(function), matrix, matrix.tile, other);
  }
  void Scale(const Matrix& matrix) const {
    auto scale = static_cast<T>(op_.scale);
    if (scale != 1) Update(proto::MUL, matrix, Everywhere(scale));
  }
  void Copy(const Tile& from, const Matrix& to) const {
    Apply(OpSpec::Cast(operands_.type(), operands_.type()), to, from);
  }
  // Of each row of `a` with each row of `b`.
  void DotRows(const Matrix& a, const Matrix& b, const Matrix& c) const {
    Gemm(operands_.type(), a, b.Transposed(), c, scratch_ + parts_.gemm);
  }
  // `b` is some rows of an input.
  void Multiply(const Matrix& a, const Matrix& b, const Matrix& c, bool adds = false) const {
    const bool evicts = b.tile.row_stride % kEvictingStride == 0;
    const Matrix right = evicts ? Part(parts_.operand, b.rows, b.columns) : b;
    if (evicts) Copy(b.tile, right);
    Gemm(operands_.type(), a, right, c, scratch_ + parts_.gemm, adds);
  }
  // Into `totals_`.
  void ReduceRows(proto::Reduction reduction, const Matrix& matrix) {
    totals_.fill(reduction == proto::SUM ? 0 : -kInfinity);
    Apply(OpSpec::Accumulate(reduction, operands_.type()),
          {AlongRows(totals_.data()), matrix.rows, matrix.columns}, matrix.tile);
  }
  // Combines each row with a function of its total.
  template <typename OfTotal>
  void UpdateRows(proto::ScalarFunction function, const Matrix& matrix, OfTotal of_total) const {
    std::array<T, Operands::kBlockRows> values;
    for (int64_t row = 0; row < matrix.rows; ++row)
      values[row] = static_cast<T>(of_total(totals_[row]));
    Update(function, matrix, AlongRows(values.data()));
  }

  // Calls `visit` with the parts of `matrix` that may have hidden places, and with their flags.
  template <typename Visitor>
  void ForEachFringe(const Matrix& matrix, Visitor visit) const {
    const Share all = block_.sight.all.size() > 0 ? block_.sight.all : Share{keys_.end, keys_.end};
    for (const Share fringe : {Share{keys_.begin, all.begin}, Share{all.end, keys_.end}}) {
      if (fringe.size() == 0) continue;
      visit(matrix.Columns({fringe.begin - keys_.begin, fringe.end - keys_.begin}),
            visibility_.Flags(block_.batch, block_.queries, fringe));
    }
  }
  void ReplaceHidden(const Matrix& matrix, T value) const {
    ForEachFringe(matrix, [&](const Matrix& part, const Matrix& flags) {
      Apply(Function(proto::SELECT), part, flags.tile, part.tile, Everywhere(value));
    });
  }
  void AddToHidden(const Matrix& matrix, T value) const {
    T zero = 0;
    ForEachFringe(matrix, [&](const Matrix& part, const Matrix& flags) {
      Matrix terms = Part(parts_.spare, flags.rows, flags.columns);
      if (flags.rows == 1) terms.tile.row_stride = 0;
      Apply(Function(proto::SELECT), terms, flags.tile, Everywhere(zero), Everywhere(value));
      Update(proto::ADD, part, terms.tile);
    });
  }

  // Leaves each row's maximum in `totals_`.
  void Score() {
    const Matrix scores = Part(parts_.weights);
    if (keys_.size() > 0) DotRows(Queries(), Keys(), scores);
    Scale(scores);
    for (int bias = Operands::kFirstBias; bias < operands_.first_mask(); ++bias) {
      Update(proto::ADD, scores, ForScores(Input(bias)).tile);
    }
    if (op_.hidden_replaces) {
      ReplaceHidden(scores, static_cast<T>(op_.hidden));
    } else {
      AddToHidden(scores, static_cast<T>(op_.hidden));
    }
    ReduceRows(proto::MAX, scores);
  }

  bool IsZeroRow(double maximum) const { return op_.zero_if_all_hidden && maximum == -kInfinity; }

  // Whether some row has no score so far above `hidden` that the hidden keys' weights are 0.
  bool HiddenKeysMayWeigh() const {
    const auto hidden = static_cast<T>(op_.hidden);
    return !std::all_of(totals_.begin(), totals_.begin() + block_.queries.size(), [&](double most) {
      return most > hidden / 2 || (IsZeroRow(most) && hidden == -kInfinity);
    });
  }

  // From scores to weights.
  void Normalize() {
    const Matrix weights = Part(parts_.weights);
    UpdateRows(proto::SUB, weights, [&](double most) { return IsZeroRow(most) ? 0 : most; });
    Apply(Function(proto::EXP), weights, weights.tile);
    ReduceRows(proto::SUM, weights);
    UpdateRows(proto::MUL, weights, [](double sum) { return sum == 0 ? 0 : 1 / sum; });
  }

  // What dropout multiplies each weight by.
  void DrawFactors() const {
    const auto row_of = [&](int64_t offset, int64_t width) {
      return Matrix::Dense(scratch_ + offset, 1, keys_.size(), width);
    };
    const Matrix counters = row_of(parts_.counters, sizeof(int64_t));
    const Matrix bits = row_of(parts_.bits, sizeof(int64_t));
    const Matrix dropped = row_of(parts_.dropped, sizeof(int32_t));
    auto* first_counter = reinterpret_cast<int64_t*>(counters.tile.data);
    std::iota(first_counter, first_counter + keys_.size(), keys_.begin);
    const Matrix row_keys = Input(operands_.row_keys()).Rows(block_.queries);
    int64_t threshold = DropThreshold(op_.dropout);
    T zero = 0;
    auto kept = static_cast<T>(1 / (1 - op_.dropout));
    for (int64_t i = 0; i < row_keys.rows; ++i) {
      const Share row{i, i + 1};
      Apply(OpSpec::Function(proto::RANDOM, proto::I64), bits, row_keys.Rows(row).tile,
            counters.tile);
      Apply(OpSpec::Function(proto::LESS, proto::I64), dropped, bits.tile, Everywhere(threshold));
      Apply(Function(proto::SELECT), Part(parts_.factors).Rows(row), dropped.tile, Everywhere(zero),
            Everywhere(kept));
    }
  }

  // In the spare matrix, if there is dropout.
  Matrix WeightsAfterDropout() const {
    if (op_.dropout == 0) return Part(parts_.weights);
    Apply(Function(proto::MUL), Part(parts_.spare), Part(parts_.weights).tile,
          Part(parts_.factors).tile);
    return Part(parts_.spare);
  }

  void WriteResult() const {
    const Matrix result = operands_.Output(call_, 0, block_.batch).Rows(block_.queries);
    if (keys_.size() > 0) return Multiply(WeightsAfterDropout(), Values(), result);
    T zero = 0;
    Copy(Everywhere(zero), result);
  }

  // The gradient of the scores.
  Matrix Slopes(const Matrix& result_gradient) {
    const Matrix slopes = Part(parts_.slopes);
    const Matrix weights = Part(parts_.weights);
    DotRows(result_gradient, Values(), slopes);
    if (op_.dropout > 0) Update(proto::MUL, slopes, Part(parts_.factors).tile);
    Apply(Function(proto::MUL), Part(parts_.spare), slopes.tile, weights.tile);
    ReduceRows(proto::SUM, Part(parts_.spare));
    UpdateRows(proto::SUB, slopes, [](double mean) { return mean; });
    Update(proto::MUL, slopes, weights.tile);
    if (op_.hidden_replaces) ReplaceHidden(slopes, 0);
    return slopes;
  }

  void AddGradients() {
    const Matrix result_gradient = Input(operands_.result_gradient()).Rows(block_.queries);
    const bool only_values = op_.gradients.size() == 1 && op_.gradients[0] == Operands::kValues;
    const Matrix slopes = only_values ? Matrix() : Slopes(result_gradient);
    bool scaled = false;
    // Last to first, since the biases take the slopes before they are scaled.
    for (size_t output = op_.gradients.size(); output-- > 0;) {
      const int input = op_.gradients[output];
      const Matrix gradient = operands_.Output(call_, output, block_.batch);
      if (input <= Operands::kKeys && !scaled) {
        Scale(slopes);
        scaled = true;
      }
      if (input == Operands::kQueries) {
        Multiply(slopes, Keys(), gradient.Rows(block_.queries), /*adds=*/true);
      } else if (input == Operands::kKeys) {
        Multiply(slopes.Transposed(), Queries(), gradient.Rows(keys_), /*adds=*/true);
      } else if (input == Operands::kValues) {
        Multiply(WeightsAfterDropout().Transposed(), result_gradient, gradient.Rows(keys_),
                 /*adds=*/true);
      } else {
        Update(proto::ADD, ForScores(gradient), slopes.tile);
      }
    }
  }

  const Operands& operands_;
  const plan::Attention& op_;
  const KernelCall& call_;
  const QueryBlock& block_;
  std::byte* scratch_;
  Parts parts_;
  Visibility visibility_;
  Share keys_;
  std::array<double, Operands::kBlockRows> totals_ = {};
};

// How many keys a block of queries computes scores for.
double KeysScored(const Operands& operands, Share queries) {
  const plan::Attention& op = operands.op;
  const auto keys = static_cast<double>(operands.keys());
  if (!op.hidden_replaces && op.hidden > kOverwhelming) return keys;
  if (op.causal) {
    return static_cast<double>(op.window > 0 ? std::min(queries.end, op.window + queries.size())
                                             : queries.end);
  }
  const bool orders = std::ranges::any_of(op.comparisons, [](proto::ScalarFunction comparison) {
    return comparison == proto::LESS || comparison == proto::LESS_EQUAL;
  });
  return orders ? keys / 2 : keys;
}

CpuWork BlockWork(const Operands& operands, Share queries) {
  const plan::Attention& op = operands.op;
  const ElementType type = operands.type();
  const auto rows = static_cast<double>(queries.size());
  const double keys = KeysScored(operands, queries);
  const auto key_size = static_cast<double>(operands.key_size());
  const auto value_size = static_cast<double>(operands.value_size());
  const double scores = rows * keys;
  const double fringe = op.causal && op.masks == 0 ? rows * std::min(rows, keys) : scores;
  const double passes = op.gradients.empty() ? 1 : 2;
  CpuWork work = GemmWork(type, rows, keys, key_size);
  work += {{CpuUnit::kScore, scores},
           {CpuUnit::kTileRow, 6 * rows * passes},
           {CpuUnit::kVectorOperation, op.biases * scores * passes},
           {CpuUnit::kConversion, (op.masks + 2.0 * std::ssize(op.comparisons)) * fringe * passes}};
  if (op.dropout > 0)
    work += {{CpuUnit::kRandomNumber, scores}, {CpuUnit::kConversion, 3 * scores}};
  if (op.gradients.empty()) return work += GemmWork(type, rows, value_size, keys);
  work += GemmWork(type, rows, keys, value_size);
  work[CpuUnit::kScoreGradient] += scores;
  for (const int input : op.gradients) {
    if (input == Operands::kQueries) work += GemmWork(type, rows, key_size, keys);
    if (input == Operands::kKeys) work += GemmWork(type, keys, key_size, rows);
    if (input == Operands::kValues) work += GemmWork(type, keys, value_size, rows);
  }
  return work;
}

}  // namespace

CpuWork BatchWork(const AttentionOperands& operands) {
  CpuWork work;
  for (int64_t block = 0; block < operands.blocks(); ++block) {
    work += BlockWork(operands, operands.RowsOf(block));
  }
  return work;
}

int64_t BlockScratchBytes(const AttentionOperands& operands) { return Parts(operands).bytes; }

void AttendBlock(const AttentionOperands& operands, const KernelCall& call, const QueryBlock& block,
                 std::byte* scratch) {
  if (operands.type() == proto::F64) return Block<double>(operands, call, block, scratch).Run();
  Block<float>(operands, call, block, scratch).Run();
}

}  // namespace apcc::cpu
