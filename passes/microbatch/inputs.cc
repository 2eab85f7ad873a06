#include "passes/microbatch/inputs.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"
#include "passes/support/op_kinds.h"
#include "support/names/names.h"

namespace apcc::microbatch {
namespace {

// A batch runs through at least this share of the elements that are computed from inputs.
constexpr double kLeastCover = 0.05;

double ElementsOf(Value value) { return static_cast<double>(TypeOf(value).getNumElements()); }

// The values that depend on the ops for which `is_source` holds.
llvm::DenseSet<Value> Downstream(ProgramOp program,
                                 llvm::function_ref<bool(Operation*)> is_source) {
  llvm::DenseSet<Value> values;
  for (Operation& op : *program.getBody()) {
    if (is_source(&op) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return values.contains(operand); })) {
      values.insert_range(op.getResults());
    }
  }
  return values;
}

// All that shares one dimension of an input.
struct Reach {
  int64_t size = 1;
  // Only those that depend on inputs.
  llvm::MapVector<Value, Place> values;
  // The elements of those that are computed.
  double cover = 0;
  // The inputs that have it first, less those that have it elsewhere.
  int votes = 0;
  // Then it is a width or a position, rather than a batch.
  bool in_parameter = false;
  // How far into the program it gets.
  int64_t last_position = 0;
  // A part of it that passes a view which the whole does not.
  std::optional<std::pair<Value, Place>> part;
};

class Finder {
 public:
  explicit Finder(ProgramOp program)
      : program_(program),
        from_inputs_(Downstream(program, llvm::IsaPred<InputOp>)),
        from_parameters_(Downstream(program, IsParameter)) {
    for (Operation& op : *program.getBody()) {
      positions_.try_emplace(&op, positions_.size());
      if (llvm::isa<InputOp>(op)) inputs_.push_back(op.getResult(0));
      if (op.getNumOperands() > 0 && op.getNumResults() == 1 &&
          from_inputs_.contains(op.getResult(0))) {
        elements_ += ElementsOf(op.getResult(0));
      }
    }
  }

  mlir::LogicalResult Read(const proto::Microbatches& settings) {
    std::vector<std::string> names;
    for (InputOp input : program_.getOps<InputOp>()) names.push_back(input.getName().str());
    for (const proto::Microbatches::Split& split : settings.inputs()) {
      bool matched = false;
      for (auto [input, name] : llvm::zip(inputs_, names)) {
        if (!MatchesGlob(split.pattern(), name)) continue;
        matched = true;
        given_[input] = split.has_dimension() ? std::optional(split.dimension()) : std::nullopt;
      }
      if (matched) continue;
      return mlir::emitError(mlir::UnknownLoc::get(program_.getContext()), "--microbatch-dim ")
             << Quoted(split.pattern()) << " matches no input"
             << DidYouMean(split.pattern(), names);
    }
    for (auto [input, dim] : given_) {
      if (!dim || (*dim >= 0 && *dim < RankOf(input))) continue;
      return mlir::emitError(input.getLoc(), "micro-batches cannot split dimension ")
             << *dim << " of this input, which is "
             << TypeName(ElementTypeOf(input), ShapeOf(input))
             << "; give it another with --microbatch-dim, or `none` to take it whole";
    }
    return mlir::success();
  }

  SplitInputs Find(int64_t count) {
    split_.count = count;
    std::vector<Reach> candidates = TraceFirstDimensions();
    if (!AcceptGiven()) {
      const Reach* best = Best(candidates);
      if (best == nullptr) return SplitInputs();
      Accept(*best);
    }

    for (const Reach& reach : candidates) {
      if (IsSecondBatch(reach)) Accept(reach);
    }
    return std::move(split_);
  }

 private:
  // An input's rows may be examples of several rows each, such as a chosen and a rejected answer.
  Reach Trace(Value input, int64_t dim) const {
    Reach reach = Spread(input, {.dim = dim, .size = ShapeOf(input)[dim]});
    while (reach.part) {
      Reach finer = Spread(reach.part->first, reach.part->second);
      if (!finer.values.contains(input)) break;
      reach = std::move(finer);
    }
    return reach;
  }

  Reach Spread(Value origin, const Place& start) const {
    Reach reach{.size = start.size};
    llvm::MapVector<Value, Place> found;
    found[origin] = start;
    auto note = [&](Operation* op, const Passage& passage) {
      if (passage.result) found.try_emplace(op->getResult(0), *passage.result);
      for (auto [operand, place] : llvm::zip(op->getOperands(), passage.operands)) {
        if (place) found.try_emplace(operand, *place);
      }
    };
    for (size_t next = 0; next < found.size(); ++next) {
      const auto [value, place] = found.getArrayRef()[next];
      Operation* op = value.getDefiningOp();
      note(op, FollowResult(op, place));
      reach.in_parameter |= IsParameter(op);
      // A constant may serve two dimensions that merely have one size.
      if (!from_inputs_.contains(value)) continue;
      reach.values[value] = place;
      reach.last_position = std::max(reach.last_position, positions_.at(op));
      if (llvm::isa<InputOp>(op)) {
        reach.votes += place.dim == 0 ? 1 : -1;
      } else {
        reach.cover += ElementsOf(value);
      }
      for (mlir::OpOperand& use : value.getUses()) {
        if (use.getOwner()->getNumResults() != 1) continue;
        const Passage passage = FollowOperand(use, place);
        note(use.getOwner(), passage);
        if (passage.kind != FactorKind::kWhole || reach.part || !from_parameters_.contains(value))
          continue;
        if (const std::optional<Place> part = PartThatPasses(use, place))
          reach.part = {value, *part};
      }
    }
    return reach;
  }

  // Of the inputs that the job leaves open.
  std::vector<Reach> TraceFirstDimensions() const {
    std::vector<Reach> reaches;
    llvm::DenseSet<Value> traced;
    for (Value input : inputs_) {
      if (given_.contains(input) || traced.contains(input) || RankOf(input) == 0 ||
          ShapeOf(input)[0] < 2) {
        continue;
      }
      for (const auto& [value, place] : reaches.emplace_back(Trace(input, 0)).values) {
        if (place.dim == 0 && llvm::isa<InputOp>(value.getDefiningOp())) traced.insert(value);
      }
    }
    return reaches;
  }

  // Null if the batch is a single example.
  const Reach* Best(const std::vector<Reach>& candidates) const {
    auto signs = [&](const Reach& reach) {
      return std::tuple(reach.cover >= kLeastCover * elements_, !reach.in_parameter,
                        reach.votes > 0);
    };
    const auto best = std::ranges::max_element(candidates, {}, [&](const Reach& reach) {
      return std::tuple(signs(reach), reach.last_position, reach.cover);
    });
    if (best == candidates.end()) return nullptr;
    const bool has_single = llvm::any_of(inputs_, [&](Value input) {
      return !given_.contains(input) && RankOf(input) > 1 && ShapeOf(input)[0] == 1;
    });
    return has_single && signs(*best) != std::tuple(true, true, true) ? nullptr : &*best;
  }

  // A model may have a second batch, such as one without labels, that never meets the first.
  bool IsSecondBatch(const Reach& reach) const {
    auto is_taken = [&](Value value) { return taken_.contains(value); };
    auto is_learned = [&](Value value) { return from_parameters_.contains(value); };
    auto is_reached = [&](Operation* op) {
      return op->getNumResults() == 1 && reach.values.contains(op->getResult(0));
    };
    const auto values = llvm::make_first_range(reach.values);
    return reach.size >= split_.count && !reach.in_parameter && reach.votes > 0 &&
           llvm::none_of(values, is_taken) && llvm::any_of(values, is_learned) &&
           llvm::none_of(Downstream(program_, is_reached), is_taken);
  }

  // Returns whether the job names any dimension.
  bool AcceptGiven() {
    SmallVector<std::pair<Value, int64_t>> named;
    for (auto [input, dim] : given_) {
      if (dim) named.emplace_back(input, *dim);
    }
    // The shortest first, since a longer one may be its examples' tokens.
    std::ranges::stable_sort(named, {}, [](auto each) { return ShapeOf(each.first)[each.second]; });
    for (auto [input, dim] : named) {
      if (ShapeOf(input)[dim] < 2) split_.count = 1;
      if (split_.count > 1 && !split_.places.contains(input)) Accept(Trace(input, dim));
    }
    return !named.empty();
  }

  void Accept(const Reach& reach) {
    split_.count = std::min(split_.count, reach.size);
    for (const auto& [value, place] : reach.values) {
      taken_.insert(value);
      if (llvm::isa<InputOp>(value.getDefiningOp()) &&
          (!given_.contains(value) || given_.lookup(value) == place.dim)) {
        split_.places.try_emplace(value, place);
      }
    }
  }

  ProgramOp program_;
  llvm::DenseMap<Operation*, int64_t> positions_;
  SmallVector<Value> inputs_;
  llvm::DenseSet<Value> from_inputs_;
  llvm::DenseSet<Value> from_parameters_;
  double elements_ = 0;
  // The job's dimension for each input that it names.
  llvm::MapVector<Value, std::optional<int64_t>> given_;
  llvm::DenseSet<Value> taken_;
  SplitInputs split_;
};

}  // namespace

std::optional<SplitInputs> FindSplitInputs(ProgramOp program, const proto::Microbatches& settings) {
  Finder finder(program);
  if (mlir::failed(finder.Read(settings))) return std::nullopt;
  return finder.Find(settings.count());
}

void RemarkOnUnsplitLayers(ProgramOp program) {
  const llvm::DenseSet<Value> from_inputs = Downstream(program, llvm::IsaPred<InputOp>);
  const llvm::DenseSet<Value> from_parameters = Downstream(program, IsParameter);
  const llvm::DenseSet<Value> split = Downstream(program, llvm::IsaPred<MicrobatchOp>);
  for (Computation op : program.getOps<Computation>()) {
    Value result = op->getResult(0);
    if (from_inputs.contains(result) && from_parameters.contains(result) &&
        !split.contains(result) && op.getMatmulFlops() > 0) {
      mlir::emitRemark(op.getLoc(),
                       "micro-batches do not split this, so each computes all of it; if its input "
                       "has the batch, name that dimension with --microbatch-dim");
      return;
    }
  }
}

}  // namespace apcc::microbatch
