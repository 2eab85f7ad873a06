#include "compiler/search/read_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "compiler/annotate.h"
#include "compiler/job/job.h"
#include "compiler/pass_pipeline.h"
#include "compiler/search/fold.h"
#include "compiler/search/mesh_shapes.h"
#include "compiler/search/op_facts.h"
#include "compiler/workspace.h"
#include "mlir/IR/Diagnostics.h"
#include "passes/blocks/blocks.h"
#include "passes/blocks/module_blocks.h"
#include "passes/microbatch/inputs.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/module_pattern.h"
#include "support/errors.h"

namespace apcc::search {
namespace {

using completion::Node;
using completion::ProgramGraph;

// The job as far as it bears on the forward pass. Axes of open size stand in with 2.
proto::Job ForwardJob(proto::Job job) {
  if (job.meshes().empty()) {
    for (const std::string& name : NamedAxes(job)) {
      proto::Mesh::Axis* axis =
          (job.meshes().empty() ? job.add_meshes() : job.mutable_meshes(0))->add_axes();
      axis->set_name(name);
      axis->set_size(2);
    }
  }
  job.clear_search();
  job.clear_pipeline();
  for (int i = job.modules_size(); i-- > 0;) {
    if (!job.modules(i).has_recompute()) job.mutable_modules()->DeleteSubrange(i, 1);
  }
  for (proto::ModuleSettings& module : *job.mutable_modules()) module.clear_place();
  return job;
}

void FindBatch(Workspace& workspace, proto::Job job, const ProgramGraph& described, Model& model) {
  job.mutable_microbatches()->set_count(2);
  const mlir::ScopedDiagnosticHandler quiet(&workspace.context(), [](mlir::Diagnostic&) {});
  const std::optional<microbatch::SplitInputs> inputs =
      microbatch::FindSplitInputs(workspace.program(), job.microbatches());
  if (!inputs) return;
  for (InputOp input : workspace.program().getOps<InputOp>()) {
    const auto found = inputs->places.find(input);
    if (found == inputs->places.end()) continue;
    const microbatch::Place& place = found->second;
    model.ops[described.NodeOf(input)].batch = {static_cast<int>(place.dim),
                                                place.size * place.inner, place.size};
    model.batch = model.batch == 1 ? place.size : std::min(model.batch, place.size);
  }
  // With its own statistics, each count of micro-batches has another result.
  if (job.microbatches().own_statistics()) return;
  const mlir::OwningOpRef<mlir::ModuleOp> copy = workspace.module().clone();
  mlir::PassManager passes(&workspace.context());
  passes.enableVerifier(false);
  passes.nest<ProgramOp>().addPass(createMicrobatchPass({JobToOption(job)}));
  model.takes_microbatches = workspace.Run(passes, *copy).ok();
}

void FindStretches(const ForwardPass& forward, const ProgramGraph& described, Model& model) {
  const LayerGraph& layers = forward.graph();
  double elsewhere = 0;
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    if (model.ops[n].kind == Op::Kind::kParameter) elsewhere += model.Elements(n);
  }
  for (const auto [index, product] : llvm::enumerate(layers.products())) {
    const Node& node = model.graph[described.NodeOf(forward.OpOf(product)->getResult(0))];
    const int64_t arriving = layers.BytesAcross(layers.CutBefore(static_cast<int>(index)));
    Stretch& stretch = model.stretches.emplace_back(
        Stretch{.flops = node.matmul_flops, .arriving_bytes = static_cast<double>(arriving)});
    for (int each = layers.CutBefore(static_cast<int>(index));
         each < layers.CutBefore(static_cast<int>(index) + 1); ++each) {
      const int n = described.NodeOf(forward.OpOf(each)->getResult(0));
      if (n >= 0) stretch.streamed_bytes += model.ops[n].moved_bytes;
    }
    for (const Node::Operand& operand : node.operands) {
      if (operand.node >= 0 && model.ops[operand.node].is_weight) {
        stretch.parameters += model.Elements(operand.node);
      }
    }
    elsewhere -= stretch.parameters;
  }
  if (!model.stretches.empty()) model.stretches[0].parameters += std::max(elsewhere, 0.0);
}

void FindBlockNames(const ForwardPass& forward, const proto::Program& program, Model& model) {
  for (const LayerBlock& block : FindBlocks(forward.graph()).blocks) {
    if (block.name.empty() || llvm::none_of(program.parameters(), [&](const auto& parameter) {
          return parameter.name().starts_with(block.name) &&
                 IsWithinModule(block.name, parameter.name());
        })) {
      return model.blocks.clear();
    }
    if (std::ranges::count(model.blocks, block.name) > 0) return model.blocks.clear();
    model.blocks.push_back(block.name);
  }
  std::set<std::string_view> modules;
  for (const LayerNode& node : forward.graph().nodes()) {
    for (const std::string_view module : EnclosingModules(node.module)) modules.insert(module);
  }
  model.modules.assign(modules.begin(), modules.end());
}

using NamedShapes = absl::flat_hash_map<std::string, Shape>;

// For each node, the name by which the search may annotate it: that of the last named value before
// a product. Passes hand a name on to ops of other shapes, which will not do.
std::vector<std::string> FindHandles(const ProgramGraph& described, const Model& model,
                                     const NamedShapes& shapes) {
  std::vector<std::string> handles(model.ops.size());
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    if (!model.ops[n].IsProduct()) continue;
    for (const Node::Operand& operand : model.graph[n].operands) {
      for (int v = operand.node; v >= 0 && model.ops[v].kind > Op::Kind::kHandle &&
                                 !model.ops[v].is_weight && IsFloat(model.graph[v].type);) {
        const std::string name = SourceNameOf(described.ops()[v]->getLoc()).value;
        const auto shape = shapes.find(name);
        if (model.graph[v].spec) break;
        if (shape != shapes.end() && shape->second == model.graph[v].shape) {
          handles[v] = name;
          break;
        }
        v = model.graph[v].operands.size() == 1 ? model.graph[v].operands[0].node : -1;
      }
    }
  }
  return handles;
}

// Puts weights and tables just before their first use, so that a layer's nodes lie together, and a
// handle after each node that has one.
class Arranger {
 public:
  Arranger(Model& model, std::vector<std::string> handles)
      : model_(model),
        graph_(std::exchange(model.graph, {})),
        ops_(std::exchange(model.ops, {})),
        handles_(std::move(handles)),
        places_(graph_.size(), -1) {}

  void Arrange(const std::vector<bool>& is_activation) {
    for (const bool all : {false, true}) {
      for (int n = 0; n < std::ssize(graph_); ++n) {
        if (all || is_activation[n]) AddWithOperands(n);
      }
    }
  }

 private:
  void AddWithOperands(int last) {
    for (std::vector<int> stack = {last}; !stack.empty();) {
      const int n = stack.back();
      const auto missing = llvm::find_if(graph_[n].operands, [&](const Node::Operand& operand) {
        return operand.node >= 0 && places_[operand.node] < 0;
      });
      if (missing != graph_[n].operands.end()) {
        stack.push_back(missing->node);
        continue;
      }
      if (places_[n] < 0) Add(n);
      stack.pop_back();
    }
  }

  void Add(int n) {
    for (Node::Operand& operand : model_.graph.emplace_back(graph_[n]).operands) {
      if (operand.node >= 0) operand.node = places_[operand.node];
    }
    places_[n] = static_cast<int>(model_.ops.size());
    model_.ops.push_back(ops_[n]);
    if (handles_[n].empty()) return;
    const Node& node = graph_[n];
    model_.graph.push_back(
        {FactorRule::Elementwise(node.shape, 1), {{places_[n]++}}, node.shape, node.type});
    model_.ops.push_back(
        {.kind = Op::Kind::kHandle, .has_gradient = ops_[n].has_gradient, .names = {handles_[n]}});
  }

  Model& model_;
  completion::Graph graph_;
  std::vector<Op> ops_;
  std::vector<std::string> handles_;
  std::vector<int> places_;
};

}  // namespace

absl::StatusOr<Model> ReadSearchModel(const proto::Program& program, const proto::Job& given) {
  for (const proto::ValueAnnotation& value : given.shard()) {
    if (!given.meshes().empty() || value.spec().find('@') == std::string::npos) continue;
    return Invalid("--shard '", value.pattern(), "=", value.spec(),
                   "' names a part of an axis, which needs the axis's size; give a --mesh");
  }
  const proto::Job job = ForwardJob(given);
  Workspace workspace;
  ABSL_RETURN_IF_ERROR(workspace.Import(program, job));
  Model model;
  NamedShapes shapes;
  for (const auto& [name, value] : workspace.lowered().values) {
    model.names.push_back(name);
    shapes[name].assign(ShapeOf(value).begin(), ShapeOf(value).end());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Mesh> meshes, MeshesOf(job));
  ABSL_RETURN_IF_ERROR(Annotate(workspace.source(), job, meshes, workspace.lowered()));
  mlir::PassManager passes(&workspace.context());
  passes.enableVerifier(false);
  AddForwardPasses(passes, job);
  ABSL_RETURN_IF_ERROR(workspace.Run(passes));

  ProgramGraph described;
  if (mlir::failed(completion::ExpandAnnotations(workspace.program())) ||
      mlir::failed(described.Read(workspace.program()))) {
    return Invalid("an annotation does not suit its op");
  }
  model.graph = described.graph();
  const ForwardPass forward(workspace.program());
  DescribeOps(workspace.program(), described, forward, job, model);
  FindBatch(workspace, job, described, model);
  FindStretches(forward, described, model);
  FindBlockNames(forward, workspace.source(), model);

  std::vector<bool> is_activation;
  for (Operation* op : described.ops()) {
    is_activation.push_back(!forward.IsTable(op) && !forward.IsWeight(op));
  }
  std::vector<std::string> handles = FindHandles(described, model, shapes);
  Arranger(model, std::move(handles)).Arrange(is_activation);
  FoldRepeats(model);
  return model;
}

}  // namespace apcc::search
