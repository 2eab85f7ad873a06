// The update of each parameter, in primitives. Fusion makes one kernel of it.
#include "ir/dialect/builder.h"
#include "llvm/ADT/StringMap.h"
#include "passes/passes.h"
#include "passes/support/job_option.h"

namespace apcc {

#define GEN_PASS_DEF_OPTIMIZERPASS
#include "passes/passes.h.inc"

namespace {

// What all parameters of a mesh share in a step. They are f64 scalars, as in PyTorch.
struct StepScalars {
  Value step_size;
  // For adamw: 1 - lr * weight_decay.
  Value decay;
  // For adam and adamw: 1 / sqrt(1 - beta2^t).
  Value variance_correction;
};

struct OptimizerPass : impl::OptimizerPassBase<OptimizerPass> {
  using Base::Base;

  std::string kind;
  double lr = 1e-3;
  double weight_decay = 0;
  double momentum = 0.9;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;

  void runOnOperation() override {
    if (mlir::failed(AppendUpdate(getOperation()))) signalPassFailure();
  }

  mlir::LogicalResult AppendUpdate(ProgramOp program) {
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return mlir::failure();
    const proto::Optimizer& given = settings->optimizer();
    kind = llvm::StringRef(proto::Optimizer::Kind_Name(given.kind())).lower();
    if (given.kind() == proto::Optimizer::ADAMW) weight_decay = 0.01;
    if (given.has_lr()) lr = given.lr();
    if (given.has_weight_decay()) weight_decay = given.weight_decay();
    if (given.has_momentum()) momentum = given.momentum();
    if (given.has_beta1()) beta1 = given.beta1();
    if (given.has_beta2()) beta2 = given.beta2();
    if (given.has_epsilon()) epsilon = given.epsilon();
    if (kind != "sgd" && kind != "momentum" && !IsAdam()) {
      return program.emitError("there is no optimizer named ") << kind;
    }
    const auto gradients = llvm::to_vector(program.getOps<GradientOp>());
    Builder b(program, program.getLoc());
    b.Create<SectionOp>("update");
    llvm::StringMap<StepScalars> scalars;
    for (GradientOp op : gradients) {
      const ElementType element = ElementTypeOf(op.getParameter());
      if (element != proto::F32 && element != proto::F64) {
        return op.emitError("a parameter of type ")
               << TypeName(element) << " cannot be trained; export the model in float32";
      }
      const Sharding* sharding = FindSharding(TypeOf(op.getParameter()));
      auto [entry, added] = scalars.try_emplace(sharding != nullptr ? sharding->mesh.name() : "");
      if (added) entry->second = BuildScalars(b, sharding);
      b.set_location(op.getLoc());
      Update(b, op.getParameter().getDefiningOp<StateOp>(), op.getValue(), entry->second);
      op.erase();
    }
    return mlir::success();
  }

  bool IsAdam() const { return kind == "adam" || kind == "adamw"; }

  // The learning rate and the step count are state, so that the same program serves every step.
  StepScalars BuildScalars(Builder& b, const Sharding* on) {
    b.set_location(MakeLocation(&getContext(), {"optimizer", ""}));
    TensorType type = b.Type(proto::F64, {});
    if (on != nullptr) type = WithSharding(type, Sharding::Replicated(on->mesh, {}));
    const std::string prefix = (on != nullptr ? on->mesh.name() : "") + ":";
    StepScalars scalars;
    Value rate = b.State("hyperparameter", prefix + "lr", type, lr);
    scalars.step_size = rate;
    if (!IsAdam()) return scalars;

    Value count = b.State("optimizer_state", prefix + "step", type, 0);
    Value step = b.Add(count, 1);
    auto correction = [&](double beta) {
      return b.Sub(1, b.Map(proto::POW, {b.Splat(type, beta), step}));
    };
    scalars.step_size = b.Div(rate, correction(beta1));
    scalars.variance_correction = b.Div(1, b.Map(proto::SQRT, correction(beta2)));
    scalars.decay = b.Sub(1, b.Mul(rate, weight_decay));
    b.Create<AssignOp>(count, step);
    return scalars;
  }

  void Update(Builder& b, StateOp parameter, Value gradient, const StepScalars& scalars) {
    const TensorType type = parameter.getType();
    auto spread = [&](Value scalar) {
      return b.Broadcast(b.Convert(scalar, ElementTypeOf(type)), type, {});
    };
    SmallVector<std::pair<Value, Value>, 3> assignments;
    // state = decay * state + term
    auto average = [&](llvm::StringRef suffix, double decay, Value term) {
      Value state = b.State("optimizer_state", (parameter.getName() + ":" + suffix).str(), type, 0);
      return assignments.emplace_back(state, b.Add(b.Mul(state, decay), term)).second;
    };

    Value weights = parameter;
    if (weight_decay != 0 && kind == "adamw") {
      weights = b.Mul(weights, spread(scalars.decay));
    } else if (weight_decay != 0) {
      gradient = b.Add(gradient, b.Mul(weights, weight_decay));
    }
    Value direction = gradient;
    if (kind == "momentum") direction = average("momentum", momentum, gradient);
    if (IsAdam()) {
      Value mean = average("exp_avg", beta1, b.Mul(gradient, 1 - beta1));
      Value square = average("exp_avg_sq", beta2, b.Mul(b.Mul(gradient, 1 - beta2), gradient));
      Value deviation = b.Mul(b.Map(proto::SQRT, square), spread(scalars.variance_correction));
      direction = b.Div(mean, b.Add(deviation, epsilon));
    }
    assignments.emplace_back(parameter,
                             b.Sub(weights, b.Mul(direction, spread(scalars.step_size))));
    for (auto [state, value] : assignments) b.Create<AssignOp>(state, value);
  }
};

}  // namespace
}  // namespace apcc
