#include "passes/fusion/scatter_bases.h"

#include "llvm/ADT/STLExtras.h"

namespace apcc {
namespace {

void AbsorbIntoScatter(MapOp add) {
  for (int side : {0, 1}) {
    auto scatter = add.getOperand(side).getDefiningOp<ScatterAddOp>();
    if (!scatter || scatter.getBase() || !scatter->hasOneUse()) continue;
    scatter.getBaseMutable().assign(add.getOperand(1 - side));
    scatter->moveBefore(add);
    add.replaceAllUsesWith(scatter.getResult());
    return add.erase();
  }
}

}  // namespace

void AddScatterBases(ProgramOp program) {
  for (MapOp map : llvm::make_early_inc_range(program.getOps<MapOp>())) {
    if (map.getFunction() == proto::ADD) AbsorbIntoScatter(map);
  }
}

}  // namespace apcc
