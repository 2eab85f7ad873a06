#include "runtime/cuda/fused/steps.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "runtime/cuda/alignment.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/fused/dataflow.h"
#include "runtime/cuda/fused/space.h"
#include "support/rounding.h"

namespace apcc::cuda::fused {
namespace {

// Below these, reading across the grain costs less than more kernels do.
constexpr int64_t kLeastCrossedElements = int64_t{1} << 15;
constexpr int64_t kLeastCrossedRows = 8;
// Rows this long fill blocks by themselves, and then no index has to be divided at each point.
constexpr int64_t kLongMapRow = 8192;

plan::Expression::Node EmptyReduction(proto::Reduction reduction, ElementType type) {
  plan::Expression::Node node{.kind = Node::Kind::kConstant, .type = type};
  if (reduction == proto::MAX && !IsUnsigned(type) && type != proto::BOOL) {
    node.float_constant = -std::numeric_limits<double>::infinity();
    node.int_constant = std::numeric_limits<int64_t>::min() >> (64 - 8 * ByteWidth(type));
  }
  return node;
}

// Takes the stores per row out of the problem, as one over the rows alone.
Problem TakeRowStores(Problem& problem) {
  Problem of_rows = problem;
  std::erase_if(problem.stores, [](const Store& store) { return store.per_row; });
  std::erase_if(of_rows.stores, [](const Store& store) { return !store.per_row; });
  for (Store& store : of_rows.stores) store.per_row = false;
  KeepDimensions(of_rows, [&](int d) { return d < problem.rows().end; });
  return of_rows;
}

class Planner {
 public:
  explicit Planner(const Limits& limits) : limits_(limits) {}

  Steps Take() && { return std::move(steps_); }

  void Plan(Problem problem) {
    if (problem.stores.empty()) return;
    KeepDimensions(problem, [&](int d) { return problem.shape[d] != 1; });
    if (problem.Count(problem.all()) == 0) return PlanEmpty(std::move(problem));
    Simplify(problem);
    if (problem.ReducesRows()) return PlanWholeRows(std::move(problem));

    // Last, since they may overwrite what the points read.
    Problem of_rows = TakeRowStores(problem);
    if (!problem.stores.empty()) PlanPoints(std::move(problem));
    Plan(std::move(of_rows));
  }

 private:
  // Of rows with one column, and of totals with one term.
  static void Simplify(Problem& problem) {
    if (problem.row_rank == 0) {
      for (Node& node : problem.nodes) {
        if (!IsReduction(node)) continue;
        node.kind = Node::Kind::kFunction;
        node.function = proto::CONVERT;
      }
      for (Store& store : problem.stores) store.per_row = false;
    }
    for (Store& store : problem.stores) {
      if (MovesAlongEach(store.to, store.per_row ? problem.rows() : problem.all())) {
        store.accumulate.reset();
      }
    }
    problem.Prune();
  }

  void PlanEmpty(Problem problem) {
    if (problem.Count(problem.rows()) > 0) {
      Problem of_rows = TakeRowStores(problem);
      for (Node& node : of_rows.nodes) {
        if (IsReduction(node)) node = {EmptyReduction(node.reduction, node.type)};
      }
      Plan(std::move(of_rows));
    }
    for (const Store& store : problem.stores) {
      if (!store.accumulate) continue;
      Problem fill{.shape = problem.shape};
      fill.stores = {{fill.Add(EmptyReduction(*store.accumulate, store.to.type)), store.to}};
      KeepDimensions(fill, [&](int d) { return store.to.strides[d] != 0; });
      Plan(std::move(fill));
    }
  }

  // Any dimensions may be the rows, so they are chosen to suit the totals.
  void PlanPoints(Problem problem) {
    problem.Prune();
    std::optional<Shape> pattern;
    for (const Store& store : problem.stores) {
      // A total of everything suits any choice.
      if (store.accumulate && (!pattern || MovesAlongAny(store.to, problem.all()))) {
        pattern = store.to.strides;
      }
    }
    if (pattern.has_value()) {
      const bool innermost_reduced = (*pattern)[InnermostDimension(problem)] == 0;
      ArrangeRows(problem, [&](int d) { return ((*pattern)[d] == 0) == innermost_reduced; });
    } else {
      ArrangeRows(problem, [](int) { return true; });
      MergeDimensions(problem);
      if (!TileTransposition(problem) && problem.row_rank > 1 &&
          problem.shape.back() >= kLongMapRow) {
        problem.row_rank = 1;
      }
    }
    TryOneKernel(std::move(problem), /*whole_rows=*/false);
  }

  void PlanWholeRows(Problem problem) {
    const int first_column = problem.columns().begin;
    const int innermost = InnermostDimension(problem);
    const bool crossed = innermost < first_column &&
                         problem.shape[innermost] >= kLeastCrossedRows &&
                         problem.Count(problem.all()) >= kLeastCrossedElements;
    ArrangeRows(problem, [&](int d) { return d >= first_column; });
    if (!crossed && TryOneKernel(problem, /*whole_rows=*/true)) return;

    // As accumulated stores, reductions can have any number of blocks.
    while (problem.ReducesRows()) {
      Problem totals = problem;
      totals.stores.clear();
      for (const int index : FirstReductions(problem)) {
        const Node& node = totals.nodes[index];
        const Operand total = Scratch(problem, problem.rows(), node.type);
        totals.stores.push_back({node.arguments[0], total, node.reduction});
        problem.ReplaceByInput(index, total);
      }
      Plan(std::move(totals));
    }
    Plan(std::move(problem));
  }

  // Dense along the dimensions, and `parts` times over.
  Operand Scratch(const Problem& problem, Dimensions dimensions, ElementType type,
                  int64_t parts = 1) {
    Operand operand{{Place::Kind::kScratch, steps_.scratch_bytes},
                    type,
                    kAllocationAlignment,
                    Shape(problem.shape.size(), 0)};
    int64_t elements = 1;
    for (int d = dimensions.end; d-- > dimensions.begin; elements *= problem.shape[d]) {
      operand.strides[d] = elements;
    }
    const int64_t bytes = elements * parts * ByteWidth(type);
    steps_.scratch_bytes += RoundUp(bytes, kAllocationAlignment);
    return operand;
  }

  // Leaves only totals that a kernel can take: along rows, and over all rows. The terms of any
  // other are stored, and the result sums them.
  Problem ShapeTotals(Problem& problem) {
    Problem later{.shape = problem.shape};
    std::vector<Store> stores;
    for (Store store : problem.stores) {
      const ElementType type = problem.nodes[store.node].type;
      if (IsColumnTotal(store) && !MovesAlongAny(store.to, problem.columns())) {
        store.node = problem.Add({.kind = Node::Kind::kRowReduction,
                                  .type = WideType(type),
                                  .arguments = {store.node},
                                  .reduction = *store.accumulate});
        store.per_row = true;
      } else if (IsColumnTotal(store) && MovesAlongAny(store.to, problem.rows())) {
        const auto plain = std::ranges::find_if(problem.stores, [&](const Store& other) {
          return other.node == store.node && other.to.type == type && !other.accumulate &&
                 !other.per_row;
        });
        const bool stored = plain != problem.stores.end();
        const Operand terms = stored ? plain->to : Scratch(problem, problem.all(), type);
        later.stores.push_back({later.AddInput(terms), store.to, store.accumulate});
        if (stored) continue;
        store = {store.node, terms};
      }
      stores.push_back(store);
    }
    problem.stores = std::move(stores);
    return later;
  }

  // Sends the totals `per_row`, or the others, to scratch memory if the kernel cannot complete
  // them. The result does that, over the dimensions that they keep and the parts.
  Problem DivertParts(Problem& problem, bool per_row, int64_t parts) {
    const Dimensions kept = per_row ? problem.rows() : problem.columns();
    Problem finish{.shape = problem.shape, .finishes = parts > 1};
    finish.shape.push_back(parts);
    for (Store& store : problem.stores) {
      if (!store.accumulate || store.per_row != per_row) continue;
      const bool reduces_further = !MovesAlongEach(store.to, kept);
      if (reduces_further) finish.finishes = false;
      if (parts > 1 || reduces_further) {
        Store total = store;
        store.to = Scratch(problem, kept, WideType(problem.nodes[store.node].type), parts);
        store.part_stride = problem.Count(kept);
        Operand from = store.to;
        from.strides.push_back(store.part_stride);
        total.to.strides.push_back(0);
        finish.stores.push_back({finish.AddInput(from), total.to, total.accumulate});
      }
      if (per_row) store.accumulate.reset();
    }
    KeepDimensions(
        finish, [&](int d) { return (d >= kept.begin && d < kept.end) || d == problem.all().end; });
    return finish;
  }

  bool TryOneKernel(Problem problem, bool whole_rows) {
    const int64_t scratch_bytes = steps_.scratch_bytes;
    Problem later = ShapeTotals(problem);
    const std::optional<Schedule> schedule = ChooseSchedule(problem, whole_rows, limits_);
    if (!schedule.has_value()) {
      steps_.scratch_bytes = scratch_bytes;
      return false;
    }
    Problem of_rows = DivertParts(problem, /*per_row=*/true, schedule->column_blocks);
    Problem of_columns = DivertParts(problem, /*per_row=*/false, schedule->row_blocks);
    steps_.steps.push_back({std::move(problem), *schedule});
    Plan(std::move(of_rows));
    Plan(std::move(of_columns));
    Plan(std::move(later));
    return true;
  }

  const Limits& limits_;
  Steps steps_;
};

}  // namespace

Steps Steps::For(Problem problem, const Limits& limits) {
  Planner planner(limits);
  planner.Plan(std::move(problem));
  return std::move(planner).Take();
}

}  // namespace apcc::cuda::fused
