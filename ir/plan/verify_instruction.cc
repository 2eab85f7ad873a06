// What proto/plan.proto demands of each kind of instruction. Kernels rely on it and check nothing.
#include <algorithm>
#include <optional>

#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "ir/plan/footprint.h"
#include "ir/plan/names.h"
#include "ir/plan/verifier_rules.h"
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

class InstructionVerifier {
 public:
  InstructionVerifier(const Plan& plan, const RankProgram& program, const Instruction& instruction)
      : plan_(plan),
        program_(program),
        instruction_(instruction),
        in_(instruction.inputs),
        out_(instruction.outputs) {}

  absl::Status Verify() const {
    ABSL_RETURN_IF_ERROR(std::visit([&](const auto& operation) { return Check(operation); },
                                    instruction_.operation));
    for (size_t i = 0; i < in_.size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckBounds(in_[i], InputFootprint(instruction_, i)));
    }
    for (size_t i = 0; i < out_.size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckBounds(out_[i], OutputFootprint(instruction_, i)));
      ABSL_RETURN_IF_ERROR(CheckOverlaps(i));
    }
    return absl::OkStatus();
  }

 private:
  template <typename... Parts>
  absl::Status BadView(const View& view, const Parts&... parts) const {
    return Violation("its view ", TypeName(view.type, view.shape), " of ",
                     BufferName(program_, view.buffer), " ", parts...);
  }

  absl::Status CheckBounds(const View& view, const std::optional<Footprint>& footprint) const {
    const int64_t capacity = program_.buffers[view.buffer].bytes / ByteWidth(view.type);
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
    return std::holds_alternative<ScatterAdd>(instruction_.operation) && input == 2;
  }

  // How many leading dimensions of an output must not have stride 0.
  size_t MovingDimensions(size_t output) const {
    const size_t rank = out_[output].shape.size();
    const auto* fused = std::get_if<Fused>(&instruction_.operation);
    if (fused == nullptr) return rank;
    const Expression::Store& store = fused->expression->stores[output];
    if (store.accumulate) return 0;
    return store.per_row ? rank - fused->row_rank : rank;
  }

  // Within one buffer. Whether two buffers overlap depends on the slot, so VerifyMemory asks that.
  absl::Status CheckOverlaps(size_t output) const {
    const View& view = out_[output];
    const std::optional<Footprint> written = OutputFootprint(instruction_, output);
    if (!written) return absl::OkStatus();
    if (!written->IsNested() || StandsStill(view, MovingDimensions(output))) {
      return BadView(view, "writes an element twice");
    }
    auto overlaps = [&](const std::optional<Footprint>& other) {
      return other && written->MayOverlap(*other);
    };
    for (size_t i = 0; i < output; ++i) {
      if (out_[i].buffer == view.buffer && overlaps(OutputFootprint(instruction_, i))) {
        return BadView(view, "overlaps output ", i);
      }
    }
    for (size_t i = 0; i < in_.size(); ++i) {
      if (in_[i].buffer == view.buffer && overlaps(InputFootprint(instruction_, i)) &&
          !(in_[i] == view && MayBeInPlace(i, output))) {
        return BadView(view, "is written, but overlaps input ", i);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ExpectViews(size_t inputs, size_t outputs) const {
    if (in_.size() == inputs && out_.size() == outputs) return absl::OkStatus();
    return Violation("it has ", in_.size(), " inputs and ", out_.size(), " outputs, but needs ",
                     inputs, " and ", outputs);
  }

  absl::Status ExpectRank(const View& view, size_t rank) const {
    return view.shape.size() == rank ? absl::OkStatus()
                                     : BadView(view, "should have ", rank, " dimensions");
  }

  absl::Status Expect(const View& view, ElementType type, const Shape& shape) const {
    if (view.type == type && view.shape == shape) return absl::OkStatus();
    return BadView(view, "should be ", TypeName(type, shape));
  }

  absl::Status ExpectDense(const View& view, ElementType type, const Shape& shape) const {
    ABSL_RETURN_IF_ERROR(Expect(view, type, shape));
    return IsDense(view) ? absl::OkStatus() : BadView(view, "should be dense");
  }

  // Dense, in any shape.
  absl::Status ExpectElements(const View& view, ElementType type, int64_t count) const {
    if (view.type != type || ElementCount(view.shape) != count) {
      return BadView(view, "should have ", count, " elements of ", TypeName(type));
    }
    return ExpectDense(view, type, view.shape);
  }

  absl::Status ExpectShard(const View& view, ElementType type, int sharding) const {
    return ExpectElements(view, type, ShardElements(plan_.shardings()[sharding], program_.rank));
  }

  absl::Status Check(const Wait&) const { return ExpectViews(0, 0); }

  absl::Status Check(const Load& load) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(0, 1));
    const proto::Tensor& tensor = plan_.message().tensors(load.tensor);
    if (!IsLasting(tensor)) {
      return Violation("tensor '", Printable(tensor.name()), "' is an input or an output");
    }
    return ExpectShard(out_[0], tensor.type(), tensor.sharding());
  }

  absl::Status Check(const Fused& fused) const {
    return VerifyFused(program_, instruction_, fused);
  }

  absl::Status CheckMatrix(const View& view) const {
    if (ElementCount(view.shape) == 0) return absl::OkStatus();
    const size_t rows = view.shape.size() - 2;
    auto is_major = [&](size_t outer, size_t inner) {
      return (view.shape[inner] == 1 || view.strides[inner] == 1) &&
             (view.shape[outer] == 1 || view.strides[outer] >= view.shape[inner]);
    };
    if (is_major(rows, rows + 1) || is_major(rows + 1, rows)) return absl::OkStatus();
    return BadView(view, "is neither row-major nor column-major");
  }

  absl::Status Check(const MatMul&) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(2, 1));
    const View& result = out_[0];
    const size_t rank = std::max<size_t>(result.shape.size(), 2);
    ABSL_RETURN_IF_ERROR(ExpectRank(result, rank));
    ABSL_RETURN_IF_ERROR(ExpectRank(in_[0], rank));
    Shape left = result.shape;
    Shape right = result.shape;
    left[rank - 1] = right[rank - 2] = in_[0].shape.back();
    ABSL_RETURN_IF_ERROR(Expect(in_[0], result.type, left));
    ABSL_RETURN_IF_ERROR(Expect(in_[1], result.type, right));
    for (const View& view : in_) ABSL_RETURN_IF_ERROR(CheckMatrix(view));
    return CheckMatrix(result);
  }

  absl::Status CheckLookup(const View& table, const View& picks, const TableRows& rows) const {
    ABSL_RETURN_IF_ERROR(ExpectRank(picks, 4));
    ABSL_RETURN_IF_ERROR(ExpectDense(picks, picks.type, picks.shape));
    Shape table_shape = picks.shape;
    table_shape[2] = TotalLength(rows.held);
    ABSL_RETURN_IF_ERROR(ExpectDense(table, picks.type, table_shape));
    const View& indices = in_[1];
    if (IsFloat(indices.type) || indices.type == proto::BOOL) {
      return BadView(indices, "should hold integers");
    }
    return ExpectDense(indices, indices.type, {picks.shape[0], picks.shape[2]});
  }

  absl::Status Check(const Gather& gather) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(2, 1));
    return CheckLookup(in_[0], out_[0], gather.rows);
  }

  absl::Status Check(const ScatterAdd& scatter) const {
    const bool has_base = in_.size() >= 3;
    ABSL_RETURN_IF_ERROR(ExpectViews(has_base ? 3 : 2, 1));
    ABSL_RETURN_IF_ERROR(CheckLookup(out_[0], in_[0], scatter.rows));
    return has_base ? ExpectDense(in_[2], out_[0].type, out_[0].shape) : absl::OkStatus();
  }

  absl::Status Check(const Scan&) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(1, 1));
    ABSL_RETURN_IF_ERROR(ExpectRank(in_[0], 3));
    ABSL_RETURN_IF_ERROR(ExpectDense(in_[0], in_[0].type, in_[0].shape));
    return ExpectDense(out_[0], in_[0].type, in_[0].shape);
  }

  absl::Status Check(const Iota& iota) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(0, 1));
    return ExpectElements(out_[0], out_[0].type, TotalLength(iota.values));
  }

  absl::Status Check(const Reblock& reblock) const {
    ABSL_RETURN_IF_ERROR(ExpectViews(1, 1));
    int64_t in_blocks = 0;
    for (const Region& block : reblock.blocks) in_blocks += RegionElements(block);
    const bool to_shard = reblock.kind == Reblock::Kind::kConcat;
    const View& shard = to_shard ? out_[0] : in_[0];
    ABSL_RETURN_IF_ERROR(ExpectElements(shard, in_[0].type, ElementCount(reblock.shard_shape)));
    return ExpectElements(to_shard ? in_[0] : out_[0], in_[0].type, in_blocks);
  }

  // The blocks of the group's ranks must make up `whole`, and this rank's must be `part`.
  absl::Status CheckBlocks(const std::vector<Message>& blocks, const View& part,
                           const View& whole) const {
    int64_t total = 0;
    absl::flat_hash_set<int64_t> offsets;
    for (const Message& block : blocks) {
      if (block.peer == program_.rank && block.count != ElementCount(part.shape)) {
        return BadView(part, "is not a part of the shard in ", BufferName(program_, whole.buffer));
      }
      if (block.count > 0 && !offsets.insert(block.offset).second) {
        return BadView(whole, "has a block that belongs to two ranks of the group");
      }
      total += block.count;
    }
    if (total == ElementCount(whole.shape)) return absl::OkStatus();
    return BadView(whole, "has only ", total, " elements in the shards of the group");
  }

  absl::Status CheckMove(const Collective& collective, size_t index) const {
    const Collective::Move& move = collective.moves[index];
    const View& input = in_[index];
    const View& output = out_[index];
    ABSL_RETURN_IF_ERROR(ExpectShard(input, input.type, move.from));
    ABSL_RETURN_IF_ERROR(ExpectShard(output, input.type, move.to));
    const Sharding& from = plan_.shardings()[move.from];
    const Sharding& to = plan_.shardings()[move.to];
    const bool gathers = collective.kind == proto::ALL_GATHER;
    if (AnyOverlap((gathers ? to : from).SplitAxes(), collective.axes)) {
      return BadView(gathers ? output : input, "is a different shard on each rank of the group");
    }
    if (gathers) return CheckBlocks(move.receives, input, output);
    if (collective.kind == proto::REDUCE_SCATTER) return CheckBlocks(move.sends, output, input);
    if (from.dims != to.dims) return BadView(output, "should be the same shard as its input");
    if (collective.kind == proto::BROADCAST && input != output) {
      return BadView(output, "should be the same view as its input");
    }
    return absl::OkStatus();
  }

  absl::Status CheckExchange(const Collective::Move& move) const {
    const bool sends = plan_.shardings()[move.from].mesh.Contains(program_.rank);
    const bool receives = plan_.shardings()[move.to].mesh.Contains(program_.rank);
    ABSL_RETURN_IF_ERROR(ExpectViews(sends ? 1 : 0, receives ? 1 : 0));
    const ElementType type = sends ? in_[0].type : out_[0].type;
    if (sends) ABSL_RETURN_IF_ERROR(ExpectShard(in_[0], type, move.from));
    return receives ? ExpectShard(out_[0], type, move.to) : absl::OkStatus();
  }

  absl::Status Check(const Collective& collective) const {
    if (collective.kind == proto::SEND_RECV) return CheckExchange(collective.moves[0]);
    ABSL_RETURN_IF_ERROR(ExpectViews(collective.moves.size(), collective.moves.size()));
    for (size_t i = 0; i < collective.moves.size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckMove(collective, i));
    }
    return absl::OkStatus();
  }

  const Plan& plan_;
  const RankProgram& program_;
  const Instruction& instruction_;
  const std::vector<View>& in_;
  const std::vector<View>& out_;
};

}  // namespace

absl::Status VerifyInstruction(const Plan& plan, const RankProgram& program,
                               const Instruction& instruction) {
  return InstructionVerifier(plan, program, instruction).Verify();
}

}  // namespace apcc::plan
