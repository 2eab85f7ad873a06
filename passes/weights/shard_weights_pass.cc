#include "absl/status/status_macros.h"
#include "ir/dialect/builder.h"
#include "ir/layout/element_type.h"
#include "llvm/ADT/MapVector.h"
#include "passes/autodiff/trained.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"
#include "passes/support/op_kinds.h"
#include "passes/weights/layers.h"
#include "passes/weights/model_state.h"
#include "passes/weights/zero_layout.h"
#include "passes/weights/zero_settings.h"

namespace apcc {

#define GEN_PASS_DEF_SHARDWEIGHTSPASS
#include "passes/passes.h.inc"

namespace {

bool Narrows(Operation* op) {
  auto map = llvm::dyn_cast_or_null<MapOp>(op);
  if (!map || map.getFunction() != proto::CONVERT) return false;
  const ElementType from = ElementTypeOf(map.getOperand(0));
  const ElementType to = ElementTypeOf(map.getType());
  return IsFloat(from) && IsFloat(to) && ByteWidth(to) < ByteWidth(from);
}

Operation* OnlyUser(Value value) { return value.hasOneUse() ? *value.user_begin() : nullptr; }

// The cast through which everything reads the parameter, else the parameter.
Value CastOf(StateOp parameter) {
  Operation* user = OnlyUser(parameter);
  auto reshard = llvm::dyn_cast_or_null<ReshardOp>(user);
  if (reshard && Narrows(OnlyUser(reshard))) {
    // Casting first halves what moves.
    Value late = OnlyUser(reshard)->getResult(0);
    Builder builder(reshard);
    Value early = builder.Convert(parameter, ElementTypeOf(late));
    late.replaceAllUsesWith(builder.Create<ReshardOp>(late.getType(), early));
    late.getDefiningOp()->erase();
    reshard.erase();
    return early;
  }
  return Narrows(user) ? user->getResult(0) : parameter->getResult(0);
}

// The reads of a parameter on one mesh.
struct Reads {
  TensorType type;
  SmallVector<mlir::OpOperand*> operands;
  Operation* first = nullptr;
};

struct Weight {
  StateOp parameter;
  // The parameter, or its cast.
  Value value;
  SmallVector<Reads, 1> reads;
};

// The parameters that are read, in the order of their first reads.
std::vector<Weight> FindWeights(ProgramOp program) {
  llvm::DenseMap<Value, StateOp> parameters;
  for (StateOp state : program.getOps<StateOp>()) {
    if (IsParameter(state)) parameters[CastOf(state)] = state;
  }
  llvm::MapVector<Operation*, Weight> weights;
  for (Operation& op : *program.getBody()) {
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      StateOp parameter = parameters.lookup(operand.get());
      if (!parameter) continue;
      Weight& weight = weights.insert({parameter, {parameter, operand.get()}}).first->second;
      if (llvm::isa<ReshardOp>(op) && operand.get() == weight.value &&
          ShardingOf(op.getResult(0)).mesh != ShardingOf(parameter).mesh) {
        parameters[op.getResult(0)] = parameter;
        continue;
      }
      const TensorType type = TypeOf(operand.get());
      auto* reads = llvm::find_if(weight.reads, [&](const Reads& r) { return r.type == type; });
      if (reads == weight.reads.end()) reads = &weight.reads.emplace_back(Reads{type, {}, &op});
      reads->operands.push_back(&operand);
    }
  }
  const auto found = llvm::make_second_range(weights);
  return {found.begin(), found.end()};
}

void Shard(const Weight& weight, int layer, const proto::Job& job, const ZeroAxes& axes) {
  StateOp parameter = weight.parameter;
  const bool is_trained = job.has_optimizer() && parameter->hasAttr(kTrainedAttr);
  int stage = ZeroStageOf(job, parameter);
  // Below stage 3, ZeRO splits only what training adds.
  if (!is_trained && stage < 3) stage = 0;
  const bool accumulates = MicrobatchesOf(parameter->getParentOfType<ProgramOp>()) > 1;
  if (stage == 0 && weight.value == parameter && !accumulates) return;
  // Many small terms would be lost in a 16-bit sum.
  const bool widens = job.gradient_precision() == proto::ELEMENT_TYPE_UNSPECIFIED
                          ? accumulates && stage < 2
                          : job.gradient_precision() == proto::F32;

  const ElementType master = ElementTypeOf(parameter.getType());
  auto stored = [&](TensorType used) {
    const Sharding& layout = *FindSharding(used);
    const TensorType type = WithElementType(used, master);
    return stage == 0 ? type : WithSharding(type, NestInnermost(layout, axes.at(layout.mesh)));
  };
  parameter.getResult().setType(stored(parameter.getType()));

  SmallVector<mlir::Type> copies;
  SmallVector<mlir::Type> gradients;
  for (const Reads& reads : weight.reads) {
    // The gradient is complete when the backward pass comes back to here.
    Builder builder(reads.first);
    builder.set_location(parameter.getLoc());
    // Another mesh takes shards, and gathers them as the parameter's own does.
    Value shards = builder.Reshard(parameter, stored(reads.type));
    const ElementType reduced = widens ? master : ElementTypeOf(reads.type);
    Value copy = builder.Create<WorkingCopyOp>(reads.type, shards, layer, stage, reduced);
    for (mlir::OpOperand* operand : reads.operands) operand->set(copy);
    if (stage < 3 && reads.type != parameter.getType()) copies.push_back(reads.type);
    gradients.push_back(stage < 2
                            ? WithElementType(reads.type, reduced)
                            : WithElementType(TypeOf(shards), accumulates ? master : reduced));
  }
  mlir::Builder attributes(parameter.getContext());
  parameter->setDiscardableAttr(kWorkingCopiesAttr, attributes.getTypeArrayAttr(copies));
  if (!is_trained) return;
  parameter->setDiscardableAttr(kGradientsAttr, attributes.getTypeArrayAttr(gradients));
}

struct ShardWeightsPass : impl::ShardWeightsPassBase<ShardWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), getOperation());
    if (!settings) return signalPassFailure();
    if (const absl::Status status = ShardAll(getOperation(), *settings); !status.ok()) {
      getOperation().emitError(status.message());
      signalPassFailure();
    }
  }

  absl::Status ShardAll(ProgramOp program, const proto::Job& settings) {
    ABSL_RETURN_IF_ERROR(CheckZeroPatterns(program, settings));
    ZeroAxes axes;
    if (UsesZero(settings)) {
      ABSL_ASSIGN_OR_RETURN(axes, FindZeroAxes(program, settings.zero(), node_size));
      RemarkIfNothingSplits(axes);
    }
    const std::vector<Weight> weights = FindWeights(program);
    std::vector<LayerMember> members;
    members.reserve(weights.size());
    for (const Weight& weight : weights) {
      StateOp parameter = weight.parameter;
      members.push_back({parameter.getName().str(), RankOf(parameter) > 1});
    }
    for (auto [weight, layer] : llvm::zip(weights, NumberLayers(members))) {
      Shard(weight, layer, settings, axes);
    }
    EraseUnused(*program.getBody());
    return absl::OkStatus();
  }

  void RemarkIfNothingSplits(const ZeroAxes& axes) {
    if (llvm::any_of(axes, [](const auto& entry) { return !entry.second.empty(); }) ||
        llvm::all_of(axes, [](const auto& entry) { return entry.first.size() == 1; })) {
      return;
    }
    mlir::emitRemark(mlir::UnknownLoc::get(&getContext()),
                     "--zero changes nothing, since it has no axis to split over; split the batch "
                     "with --shard, or name an axis with --zero-axis");
  }
};

}  // namespace
}  // namespace apcc
