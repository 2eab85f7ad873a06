// What proto/plan.proto demands of each kind of instruction. Kernels rely on it and check nothing.
#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status_macros.h"
#include "ir/plan/custom.h"
#include "ir/plan/footprint.h"
#include "ir/plan/view_rules.h"
#include "support/names/names.h"

namespace apcc::plan {
namespace {

int64_t TotalLength(const std::vector<Run>& runs) {
  int64_t total = 0;
  for (const Run& run : runs) total += run.length;
  return total;
}

// Whether two points of the first `dims` dimensions are the same element.
bool StandsStill(const View& view, size_t dims) {
  for (size_t d = 0; d < dims; ++d) {
    if (view.shape[d] > 1 && view.strides[d] == 0) return true;
  }
  return false;
}

// Finds the views of one buffer without a scan, since a bucket has thousands of views.
class ViewsByBuffer {
 public:
  explicit ViewsByBuffer(const std::vector<View>& views) {
    for (size_t i = 0; i < views.size(); ++i) entries_.emplace_back(views[i].buffer, i);
    std::ranges::sort(entries_);
  }

  // Their indices, ascending.
  auto Of(int buffer) const {
    return std::views::values(std::ranges::equal_range(entries_, buffer, {}, &Entry::first));
  }

 private:
  using Entry = std::pair<int, size_t>;
  absl::InlinedVector<Entry, 8> entries_;
};

class InstructionVerifier : private ViewRules {
 public:
  InstructionVerifier(const Plan& plan, const RankProgram& program, const Instruction& instruction,
                      BlockTotals& totals)
      : ViewRules{plan, program, instruction.inputs, instruction.outputs, totals},
        instruction_(instruction),
        inputs_(in),
        outputs_(out) {}

  absl::Status Verify() const {
    ABSL_RETURN_IF_ERROR(std::visit([&](const auto& operation) { return Check(operation); },
                                    instruction_.operation));
    for (size_t i = 0; i < in.size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckBounds(in[i], InputFootprint(instruction_, i)));
    }
    for (size_t i = 0; i < out.size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckBounds(out[i], OutputFootprint(instruction_, i)));
      ABSL_RETURN_IF_ERROR(CheckOverlaps(i));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckBounds(const View& view, const std::optional<Footprint>& footprint) const {
    const int64_t capacity = program.buffers[view.buffer].bytes / ByteWidth(view.type);
    if (!footprint || footprint->end() <= capacity) return absl::OkStatus();
    return BadView(view, "reaches ", footprint->end(), " elements in, but the buffer has ",
                   capacity);
  }

  bool MayBeInPlace(size_t input, size_t output) const {
    if (const auto* fused = std::get_if<Fused>(&instruction_.operation)) {
      return !fused->expression->stores[output].accumulate &&
             std::ranges::none_of(fused->expression->nodes, [](const Expression::Node& node) {
               return node.kind == Expression::Node::Kind::kRowReduction;
             });
    }
    if (const auto* collective = std::get_if<Collective>(&instruction_.operation)) {
      return input == output &&
             (collective->kind == proto::ALL_REDUCE || collective->kind == proto::BROADCAST);
    }
    return input == 2 && (std::holds_alternative<ScatterAdd>(instruction_.operation) ||
                          std::holds_alternative<MatMul>(instruction_.operation));
  }

  // How many leading dimensions of an output must not have stride 0.
  size_t MovingDimensions(size_t output) const {
    const size_t rank = out[output].shape.size();
    const auto* attention = std::get_if<Attention>(&instruction_.operation);
    if (attention != nullptr && !attention->gradients.empty()) return 0;
    const auto* fused = std::get_if<Fused>(&instruction_.operation);
    if (fused == nullptr) return rank;
    const Expression::Store& store = fused->expression->stores[output];
    if (store.accumulate) return 0;
    return store.per_row ? rank - fused->row_rank : rank;
  }

  // Within one buffer. Whether two buffers overlap depends on the slot, so VerifyMemory asks that.
  absl::Status CheckOverlaps(size_t output) const {
    const View& view = out[output];
    const std::optional<Footprint> written = OutputFootprint(instruction_, output);
    if (!written) return absl::OkStatus();
    if (!written->IsNested() || StandsStill(view, MovingDimensions(output))) {
      return BadView(view, "writes an element twice");
    }
    auto overlaps = [&](const std::optional<Footprint>& other) {
      return other && written->MayOverlap(*other);
    };
    for (const size_t i : outputs_.Of(view.buffer)) {
      if (i < output && overlaps(OutputFootprint(instruction_, i))) {
        return BadView(view, "overlaps output ", i);
      }
    }
    for (const size_t i : inputs_.Of(view.buffer)) {
      if (overlaps(InputFootprint(instruction_, i)) &&
          !(in[i] == view && MayBeInPlace(i, output))) {
        return BadView(view, "is written, but overlaps input ", i);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Check(const Wait&) const { return ExpectViews(0, 0); }

  absl::Status Check(const Load& load) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(0, 1));
    const proto::Tensor& tensor = plan.message().tensors(load.tensor);
    if (!IsLasting(tensor)) {
      return Violation("tensor '", Printable(tensor.name()), "' is an input or an output");
    }
    return ExpectShard(out[0], tensor.type(), tensor.sharding());
  }

  absl::Status Check(const Fused& fused) const { return VerifyFused(program, instruction_, fused); }

  absl::Status CheckAddend(const View& addend, const View& result) const {
    ABSL_RETURN_IF_ERROR(Expect(addend, result.type, result.shape));
    bool is_matrix = true;
    std::vector<size_t> moving;
    for (size_t d = 0; d < addend.shape.size(); ++d) {
      if (addend.shape[d] <= 1) continue;
      is_matrix = is_matrix && addend.strides[d] == result.strides[d];
      if (addend.strides[d] != 0) moving.push_back(d);
    }
    const bool is_bias =
        moving.empty() || (moving.size() == 1 && moving[0] + 2 >= addend.shape.size());
    if (is_matrix || is_bias) return absl::OkStatus();
    return BadView(addend, "is neither a bias nor laid out as the result is");
  }

  absl::Status Check(const MatMul& matmul) const {
    const bool adds = in.size() >= 3;
    ABSL_RETURN_IF_ERROR(ExpectViews(adds ? 3 : 2, 1));
    const View& result = out[0];
    const size_t rank = std::max<size_t>(result.shape.size(), 2);
    ABSL_RETURN_IF_ERROR(ExpectRank(result, rank));
    ABSL_RETURN_IF_ERROR(ExpectRank(in[0], rank));
    Shape left = result.shape;
    Shape right = result.shape;
    left[rank - 1] = right[rank - 2] = in[0].shape.back();
    ABSL_RETURN_IF_ERROR(Expect(in[0], result.type, left));
    ABSL_RETURN_IF_ERROR(Expect(in[1], result.type, right));
    for (const View& view : {in[0], in[1], result}) ABSL_RETURN_IF_ERROR(ExpectMatrix(view));
    if (result.type == proto::BOOL && (adds || matmul.relu)) {
      return BadView(result, "should hold numbers to take an addend or relu");
    }
    return adds ? CheckAddend(in[2], result) : absl::OkStatus();
  }

  absl::Status CheckLookup(const View& table, const View& picks, const TableRows& rows) const {
    ABSL_RETURN_IF_ERROR(ExpectRank(picks, 4));
    ABSL_RETURN_IF_ERROR(ExpectDense(picks, picks.type, picks.shape));
    Shape table_shape = picks.shape;
    table_shape[2] = TotalLength(rows.held);
    ABSL_RETURN_IF_ERROR(ExpectDense(table, picks.type, table_shape));
    return ExpectIndices(in[1], {picks.shape[0], picks.shape[2]});
  }

  absl::Status Check(const Gather& gather) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(2, 1));
    return CheckLookup(in[0], out[0], gather.rows);
  }

  absl::Status Check(const ScatterAdd& scatter) const {
    const bool has_base = in.size() >= 3;
    ABSL_RETURN_IF_ERROR(ExpectViews(has_base ? 3 : 2, 1));
    ABSL_RETURN_IF_ERROR(CheckLookup(out[0], in[0], scatter.rows));
    return has_base ? ExpectDense(in[2], out[0].type, out[0].shape) : absl::OkStatus();
  }

  absl::Status Check(const ScatterMax& scatter) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(2, 1));
    return CheckLookup(out[0], in[0], scatter.rows);
  }

  // Vectors [n, k] and [n, m], the table [rows, k, m] between them, and indices [n].
  absl::Status CheckRouted(const View& left, const View& right, const View& table,
                           const TableRows& rows) const {
    ABSL_RETURN_IF_ERROR(ExpectRank(left, 2));
    ABSL_RETURN_IF_ERROR(ExpectRank(right, 2));
    ABSL_RETURN_IF_ERROR(ExpectDense(left, left.type, left.shape));
    ABSL_RETURN_IF_ERROR(ExpectDense(right, left.type, {left.shape[0], right.shape[1]}));
    ABSL_RETURN_IF_ERROR(
        Expect(table, left.type, {TotalLength(rows.held), left.shape[1], right.shape[1]}));
    return ExpectIndices(in[2], {left.shape[0]});
  }

  absl::Status Check(const RoutedMatMul& routed) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(3, 1));
    ABSL_RETURN_IF_ERROR(CheckRouted(in[0], out[0], in[1], routed.rows));
    return ExpectMatrix(in[1]);
  }

  absl::Status Check(const RoutedOuter& routed) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(3, 1));
    ABSL_RETURN_IF_ERROR(CheckRouted(in[0], in[1], out[0], routed.rows));
    return ExpectDense(out[0], out[0].type, out[0].shape);
  }

  absl::Status Check(const TopK&) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(1, 1));
    const View& values = in[0];
    const View& places = out[0];
    ABSL_RETURN_IF_ERROR(ExpectRank(values, 2));
    ABSL_RETURN_IF_ERROR(ExpectRank(places, 2));
    ABSL_RETURN_IF_ERROR(ExpectDense(values, values.type, values.shape));
    if (places.shape[1] > values.shape[1]) {
      return BadView(places, "asks for more than the ", values.shape[1], " elements of a row");
    }
    return ExpectDense(places, proto::I64, {values.shape[0], places.shape[1]});
  }

  absl::Status Check(const Custom& custom) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(in.size(), 1));
    if (!(custom.flops >= 0) || std::isinf(custom.flops))
      return Violation("its FLOPs are ", custom.flops);
    for (const auto* views : {&in, &out}) {
      for (const View& view : *views)
        ABSL_RETURN_IF_ERROR(ExpectDense(view, view.type, view.shape));
    }
    const absl::StatusOr<double> points = CustomPoints(instruction_);
    return points.ok() ? absl::OkStatus() : Violation(points.status().message());
  }

  absl::Status Check(const Window& window) const { return VerifyWindow(*this, window); }

  absl::Status Check(const Attention& attention) const { return VerifyAttention(*this, attention); }

  absl::Status Check(const Scan&) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(1, 1));
    ABSL_RETURN_IF_ERROR(ExpectRank(in[0], 3));
    ABSL_RETURN_IF_ERROR(ExpectDense(in[0], in[0].type, in[0].shape));
    return ExpectDense(out[0], in[0].type, in[0].shape);
  }

  absl::Status Check(const Iota& iota) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(0, 1));
    return ExpectElements(out[0], out[0].type, TotalLength(iota.values));
  }

  absl::Status Check(const Reblock& reblock) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(1, 1));
    const bool to_shard = reblock.kind == Reblock::Kind::kConcat;
    const View& shard = to_shard ? out[0] : in[0];
    ABSL_RETURN_IF_ERROR(ExpectElements(shard, in[0].type, ElementCount(reblock.shard_shape)));
    return ExpectElements(to_shard ? in[0] : out[0], in[0].type, totals.ElementsOf(reblock.blocks));
  }

  absl::Status Check(const Collective& collective) const {
    return VerifyCollective(*this, collective);
  }

  const Instruction& instruction_;
  ViewsByBuffer inputs_;
  ViewsByBuffer outputs_;
};

}  // namespace

absl::Status VerifyInstruction(const Plan& plan, const RankProgram& program,
                               const Instruction& instruction, BlockTotals& totals) {
  return InstructionVerifier(plan, program, instruction, totals).Verify();
}

}  // namespace apcc::plan
