#include "compiler/profile/model_facts.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "compiler/workspace.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/autodiff/trained.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"

namespace apcc::profile {
namespace {

bool OnlyShows(Operation* op) { return IsView(op) || llvm::isa<StopGradientOp>(op); }

// The values that depend on inputs or state.
llvm::DenseSet<Value> FindVarying(mlir::Block& body) {
  llvm::DenseSet<Value> varying;
  for (Operation& op : body) {
    if (llvm::isa<InputOp, StateOp>(op) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return varying.contains(operand); })) {
      varying.insert_range(op.getResults());
    }
  }
  return varying;
}

// The state that `value` shows through views and casts, or null.
StateOp StateBehind(Value value) {
  Operation* op = value.getDefiningOp();
  while (true) {
    auto map = llvm::dyn_cast<MapOp>(op);
    if (!OnlyShows(op) && !(map && map.getFunction() == proto::CONVERT)) break;
    op = op->getOperand(0).getDefiningOp();
  }
  return llvm::dyn_cast<StateOp>(op);
}

class NodeReader {
 public:
  NodeReader(Workspace& workspace, ModelFacts& facts)
      : source_(workspace.source()),
        lowered_(workspace.lowered()),
        facts_(facts),
        varying_(FindVarying(*workspace.program().getBody())) {
    Follow(*workspace.program().getBody());
  }

  void Read() {
    const absl::flat_hash_map<std::string, Value> named(lowered_.values.begin(),
                                                        lowered_.values.end());
    for (const proto::Input& input : source_.inputs()) {
      facts_.values[AddValue(input.name(), named.at(input.name()))].is_input = true;
    }
    for (const proto::Parameter& parameter : source_.parameters()) {
      if (!parameter.buffer()) AddParameter(parameter, named.at(parameter.name()));
    }
    for (auto [node, lowered] : llvm::zip_equal(source_.nodes(), lowered_.nodes)) {
      AddNode(node, lowered);
    }
    for (const std::string& output : source_.outputs()) {
      if (values_.contains(output)) facts_.values[values_.at(output)].is_output = true;
    }
  }

 private:
  void Follow(mlir::Block& body) {
    for (Operation& op : body) {
      if (op.getNumResults() != 1 || !IsFloat(ElementTypeOf(op.getResult(0)))) continue;
      const bool inherits =
          !llvm::isa<StopGradientOp>(op) && llvm::any_of(op.getOperands(), [&](Value operand) {
            return differentiated_.contains(operand);
          });
      if (inherits || op.hasAttr(kTrainedAttr)) differentiated_.insert(op.getResult(0));
    }
    for (Operation& op : llvm::reverse(body)) {
      if (op.getNumResults() == 0 || needed_.contains(op.getResult(0))) {
        needed_.insert_range(op.getOperands());
      }
      if (llvm::isa<OutputOp>(op) || (op.getNumResults() > 0 && given_.contains(op.getResult(0)))) {
        given_.insert_range(op.getOperands());
      }
    }
  }

  void AddParameter(const proto::Parameter& parameter, Value value) {
    parameters_[value] = static_cast<int>(facts_.parameters.size());
    ParameterFacts& added = facts_.parameters.emplace_back();
    added.names.push_back(parameter.name());
    llvm::append_range(added.names, parameter.aliases());
    added.elements = TypeOf(value).getNumElements();
    added.trained = differentiated_.contains(value);
  }

  // A null `value` is a sequence.
  int AddValue(const std::string& name, Value value) {
    ValueFacts& added = facts_.values.emplace_back(name);
    if (value) {
      added.type = ElementTypeOf(value);
      added.elements = TypeOf(value).getNumElements();
      added.has_gradient = differentiated_.contains(value);
    }
    return values_[name] = static_cast<int>(facts_.values.size()) - 1;
  }

  void AddNode(const proto::Node& node, const LoweredNode& lowered) {
    NodeFacts added{lowered.name, node.op(), node.module(), node.module_class(), node.call()};
    for (auto [name, value] : llvm::zip(node.inputs(), lowered.inputs)) {
      if (values_.contains(name)) added.reads.push_back(values_.at(name));
      StateOp state = value ? StateBehind(value) : nullptr;
      if (state && parameters_.contains(state)) added.parameters.push_back(parameters_.at(state));
    }
    for (auto [name, value] : llvm::zip(node.outputs(), lowered.outputs)) {
      const bool counts =
          value ? varying_.contains(value) && needed_.contains(value) && !StateBehind(value)
                : !name.empty() && !added.reads.empty();
      if (counts) added.gives.push_back(AddValue(name, value));
    }
    added.is_view = llvm::all_of(lowered.ops, [&](Operation* op) {
      return OnlyShows(op) || !varying_.contains(op->getResult(0));
    });
    added.only_updates = llvm::all_of(
        lowered.outputs, [&](Value value) { return value && !given_.contains(value); });
    if (!added.gives.empty()) facts_.nodes.push_back(std::move(added));
  }

  const proto::Program& source_;
  const LoweredProgram& lowered_;
  ModelFacts& facts_;
  llvm::DenseSet<Value> varying_;
  llvm::DenseSet<Value> differentiated_;
  // What the step needs, and the part of it that its outputs need.
  llvm::DenseSet<Value> needed_;
  llvm::DenseSet<Value> given_;
  absl::flat_hash_map<std::string, int> values_;
  llvm::DenseMap<Value, int> parameters_;
};

// A dot product of k terms has k - 1 additions, so twice its MACs pay for one more: its bias.
bool AddsToProduct(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map || map.getFunction() != proto::ADD) return false;
  return llvm::any_of(op->getOperands(), [&](Value term) {
    while (term.hasOneUse() && llvm::isa<ReshapeOp, TransposeOp>(term.getDefiningOp())) {
      term = term.getDefiningOp()->getOperand(0);
    }
    auto product = term.getDefiningOp<Computation>();
    return product && term.hasOneUse() && product.getMatmulFlops() > 0 &&
           SourceNameOf(product.getLoc()).module == SourceNameOf(op->getLoc()).module;
  });
}

void Decompose(ProgramOp program) {
  for (Composite op : llvm::make_early_inc_range(program.getOps<Composite>())) {
    Builder builder(op);
    op->getResult(0).replaceAllUsesWith(op.decompose(builder));
    op.erase();
  }
  EraseUnused(*program.getBody());
}

// Gradients and decompositions have the location of their node.
void CountWork(ProgramOp program, ModelFacts& facts) {
  using Place = std::pair<std::string, std::string>;
  absl::flat_hash_map<Place, NodeFacts*> nodes;
  for (NodeFacts& node : facts.nodes) nodes.try_emplace({node.name, node.module}, &node);
  absl::flat_hash_map<std::string, ParameterFacts*> parameters;
  for (ParameterFacts& parameter : facts.parameters) parameters[parameter.names[0]] = &parameter;

  const llvm::DenseSet<Value> varying = FindVarying(*program.getBody());
  bool is_backward = false;
  for (Operation& op : *program.getBody()) {
    is_backward |= llvm::isa<SectionOp>(op);
    auto computation = llvm::dyn_cast<Computation>(op);
    if (!computation || !(is_backward || varying.contains(op.getResult(0)))) continue;
    const Work work{computation.getMatmulFlops() / 2,
                    AddsToProduct(&op) ? 0 : computation.getOtherFlops()};
    if (work == Work()) continue;
    const SourceName source = SourceNameOf(op.getLoc());
    if (const auto node = nodes.find(Place(source.name, source.module)); node != nodes.end()) {
      (is_backward ? node->second->backward : node->second->forward) += work;
    } else if (const auto parameter = parameters.find(source.name); parameter != parameters.end()) {
      parameter->second->backward += work;
    }
  }
}

}  // namespace

absl::StatusOr<ModelFacts> FindModelFacts(const proto::Program& program, const proto::Job& job) {
  Workspace workspace;
  ABSL_RETURN_IF_ERROR(workspace.Import(program, job));
  ModelFacts facts;
  NodeReader(workspace, facts).Read();
  if (job.has_optimizer()) {
    mlir::PassManager passes(&workspace.context());
    passes.enableVerifier(false);
    passes.nest<ProgramOp>().addPass(createAutodiffPass({JobToOption(job)}));
    ABSL_RETURN_IF_ERROR(workspace.Run(passes));
  }
  Decompose(workspace.program());
  CountWork(workspace.program(), facts);
  return facts;
}

}  // namespace apcc::profile
