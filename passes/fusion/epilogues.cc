#include "passes/fusion/epilogues.h"

#include <optional>
#include <utility>

#include "ir/dialect/builder.h"
#include "passes/fusion/views.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

MapOp MapBehindReshapes(Value value, proto::ScalarFunction function) {
  auto map = BehindReshapes(value).getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : nullptr;
}

// x, if `value` is max(x, 0), or x <= 0 ? 0 : x as the importer spells it. Else null.
Value ArgumentOfRelu(Value value) {
  if (MapOp maximum = MapBehindReshapes(value, proto::MAXIMUM)) {
    const int zero = IsSplatOf(maximum.getOperand(0), 0) ? 0 : 1;
    return IsSplatOf(maximum.getOperand(zero), 0) ? maximum.getOperand(1 - zero) : nullptr;
  }
  MapOp select = MapBehindReshapes(value, proto::SELECT);
  MapOp test = select ? MapBehindReshapes(select.getOperand(0), proto::LESS_EQUAL) : nullptr;
  if (!test || !IsSplatOf(test.getOperand(1), 0) || !IsSplatOf(select.getOperand(1), 0)) {
    return nullptr;
  }
  return test.getOperand(0) == select.getOperand(2) ? test.getOperand(0) : nullptr;
}

// The order of the ops that are no views. MLIR would number the whole block anew after each move.
class Order {
 public:
  explicit Order(mlir::Block& block) {
    for (auto [place, op] : llvm::enumerate(block)) places_[&op] = place;
  }

  bool IsBefore(Operation* a, Operation* b) const { return places_.at(a) < places_.at(b); }
  void MoveTo(Operation* op, Operation* replaced) {
    op->moveBefore(replaced);
    places_[op] = places_.at(replaced);
  }

 private:
  llvm::DenseMap<Operation*, size_t> places_;
};

struct Epilogue {
  bool relu = false;
};

// None unless the fusion is the sum of its two inputs, or the ReLU of that.
std::optional<Epilogue> AsEpilogue(FusionOp fusion) {
  if (fusion.getNumOperands() != 2 || fusion.getNumResults() != 1) return std::nullopt;
  Value result = fusion.getBody()->getTerminator()->getOperand(0);
  Value rectified = ArgumentOfRelu(result);
  MapOp add = MapBehindReshapes(rectified ? rectified : result, proto::ADD);
  if (!add || !llvm::equal(add.getOperands(), fusion.getBody()->getArguments())) {
    return std::nullopt;
  }
  return Epilogue{.relu = rectified != nullptr};
}

template <typename... Ops>
bool AnyBetween(Operation* first, Operation* last) {
  return std::any_of(first->getIterator(), last->getIterator(), llvm::IsaPred<Ops...>);
}

// The product that the fusion's input `side` shows, if it can add the other input itself.
EinsumOp FindProduct(FusionOp fusion, unsigned side, const Order& order) {
  Value input = fusion.getOperand(side);
  Value addend = fusion.getOperand(1 - side);
  auto product = RootOf(input).getDefiningOp<EinsumOp>();
  if (!product || product.getAddend() || product.getRelu() || !IsWholeBuffer(input) ||
      RootOf(addend) == RootOf(input) || AnyBetween<SectionOp, AssignOp>(product, fusion) ||
      AnyReader(product, [&](Operation* reader) { return reader != fusion; })) {
    return nullptr;
  }
  // A product that waited for a transfer could no longer hide it.
  Operation* source = RootOf(addend).getDefiningOp();
  if ((llvm::isa<CollectiveOp>(source) && ViewOf(addend).IsDense()) ||
      (order.IsBefore(product, source) && AnyBetween<CollectiveOp>(product, fusion))) {
    return nullptr;
  }
  const auto views = FindMatmulViews(product);
  return views && FindAddendStrides(views->back(), ViewOf(addend)) ? product : nullptr;
}

void Absorb(FusionOp fusion, const Epilogue& epilogue, EinsumOp product, Value addend,
            Order& order) {
  Value root = RootOf(addend);
  GatherViews(root);
  if (order.IsBefore(product, root.getDefiningOp())) {
    order.MoveTo(product, fusion);
    GatherViews(product);
  }
  product.getAddendMutable().assign(addend);
  product.setRelu(epilogue.relu);
  Value result = product;
  if (mlir::Type type = fusion.getResult(0).getType(); type != result.getType()) {
    result = Builder(fusion).Create<ReshapeOp>(type, result);
  }
  fusion.getResult(0).replaceAllUsesWith(result);
  fusion.erase();
}

}  // namespace

void MakeEpilogues(ProgramOp program) {
  Order order(*program.getBody());
  for (FusionOp fusion : llvm::to_vector(program.getOps<FusionOp>())) {
    const std::optional<Epilogue> epilogue = AsEpilogue(fusion);
    if (!epilogue) continue;
    // Of two products the later one adds, so that neither has to move.
    const unsigned later = order.IsBefore(RootOf(fusion.getOperand(0)).getDefiningOp(),
                                          RootOf(fusion.getOperand(1)).getDefiningOp());
    for (const unsigned side : {later, 1 - later}) {
      if (EinsumOp product = FindProduct(fusion, side, order)) {
        Absorb(fusion, *epilogue, product, fusion.getOperand(1 - side), order);
        break;
      }
    }
  }
}

}  // namespace apcc
