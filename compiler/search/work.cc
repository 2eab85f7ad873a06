#include "compiler/search/work.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/search/axis_layout.h"
#include "passes/stages/training_costs.h"
#include "support/rounding.h"

namespace apcc::search {
namespace {

using completion::Node;

// The bytes that a streaming op's gradient moves, for each that it moves itself.
constexpr double kStreamingBackward = 1.6;
// Beside what is kept: of the largest value, its gradient and a part of its operand's.
constexpr double kLiveCopies = 1.5;

bool Has(const TensorFactors& tensor, int factor) {
  return std::ranges::any_of(
      tensor, [&](const DimFactors& dim) { return std::ranges::count(dim, factor) > 0; });
}

// How many times its own FLOPs a product's gradients take.
double BackwardPasses(const Model& model, int n) {
  if (!model.ops[n].has_gradient) return 0;
  if (model.ops[n].kind == Op::Kind::kAttention) return 2;
  return static_cast<double>(
      std::ranges::count_if(model.graph[n].operands, [&](const Node::Operand& operand) {
        return operand.node >= 0 && model.ops[operand.node].has_gradient;
      }));
}

double StepFlopsOf(const Model& model, int n) {
  const Op& op = model.ops[n];
  return op.count * model.graph[n].matmul_flops * (op.is_causal ? 0.5 : 1) *
         (1 + BackwardPasses(model, n));
}

}  // namespace

ElementType MainType(const Model& model) {
  std::map<ElementType, double> flops = {{proto::F32, 0}};
  for (int n = 0; n < std::ssize(model.ops); ++n)
    flops[model.graph[n].type] += StepFlopsOf(model, n);
  return std::ranges::max_element(flops, {}, [](const auto& entry) { return entry.second; })->first;
}

double StepFlops(const Model& model) {
  double flops = 0;
  for (int n = 0; n < std::ssize(model.ops); ++n) flops += StepFlopsOf(model, n);
  return flops;
}

WorkModel::WorkModel(const Problem& problem, const MeshLayout& mesh, AxisLinks& links)
    : problem_(problem), model_(problem.model), mesh_(mesh), kernels_(problem.cluster.Kernels()) {
  for (size_t a = 0; a < mesh.size(); ++a) {
    const AxisLayout* layout = mesh[a].layout;
    spreads_.push_back(layout == nullptr ? GroupSpread() : links.SpreadOf(mesh, AxisSet{1} << a));
    if (layout != nullptr && layout->splits_batch) batch_ways_ *= mesh[a].size;
    if (layout != nullptr && layout->TakesZero()) zero_axes_ |= AxisSet{1} << a;
  }
}

int WorkModel::BatchFactorOf(int node) const {
  for (const Way& way : problem_.ways[node]) {
    if (way.thread == Way::Thread::kBatch) return way.factor;
  }
  return -1;
}

// `rows` is what a micro-batch has of the rank's rows of the batch.
WorkModel::Shares WorkModel::SharesOf(int node, double rows) const {
  const double batch = BatchFactorOf(node) < 0 ? 1 : rows;
  Shares shares{batch, batch, batch};
  for (const MeshAxis& axis : mesh_) {
    if (axis.layout == nullptr) continue;
    const AxisLayout::OpShare& op = axis.layout->ops[node];
    shares = {shares.work * op.work, shares.result * op.result, shares.kept * op.kept};
  }
  return shares;
}

Shape WorkModel::LocalSizes(int node, double rows) const {
  const FactorRule& rule = model_.graph[node].rule;
  absl::InlinedVector<double, 8> sizes(rule.sizes.begin(), rule.sizes.end());
  if (const int batch = BatchFactorOf(node); batch >= 0) sizes[batch] *= rows;
  for (const MeshAxis& axis : mesh_) {
    if (axis.layout == nullptr) continue;
    for (const auto& [factor, share] : axis.layout->ops[node].factors) sizes[factor] *= share;
  }
  Shape whole;
  for (const double size : sizes) whole.push_back(std::max<int64_t>(1, std::llround(size + 0.3)));
  return whole;
}

WorkModel::Product WorkModel::PriceMatMul(int n, double rows) const {
  const Node& node = model_.graph[n];
  const Shape sizes = LocalSizes(n, rows);
  MatMulShape shape;
  for (int f = 0; f < std::ssize(sizes); ++f) {
    const bool left = Has(node.rule.operands[0], f);
    const bool right = Has(node.rule.operands[1], f);
    int64_t& side = left ? shape.m : shape.n;
    int64_t& both = Has(node.rule.result, f) ? shape.batch : shape.k;
    (left && right ? both : side) *= sizes[f];
  }
  Product product{kernels_.MatMul(shape, node.type)};
  const std::array<MatMulShape, 2> gradients = {
      {{shape.batch, shape.m, shape.k, shape.n}, {shape.batch, shape.k, shape.n, shape.m}}};
  for (size_t i = 0; i < gradients.size() && model_.ops[n].has_gradient; ++i) {
    const int operand = node.operands[i].node;
    if (operand < 0 || !model_.ops[operand].has_gradient) continue;
    const double seconds = kernels_.MatMul(gradients[i], node.type);
    product.backward += seconds;
    if (model_.ops[operand].is_weight) product.weight_gradient += seconds;
  }
  return product;
}

WorkModel::Product WorkModel::PriceAttention(int n, double rows) const {
  const Node& node = model_.graph[n];
  const FactorRule& rule = node.rule;
  const Shape sizes = LocalSizes(n, rows);
  const int queries = rule.last_resort.value_or(0);
  AttentionShape shape{.queries = sizes[queries],
                       .key_width = sizes[rule.operands[0].back()[0]],
                       .value_width = sizes[rule.operands[2].back()[0]],
                       .causal = model_.ops[n].is_causal && sizes[queries] == rule.sizes[queries]};
  for (int f = 0; f < std::ssize(sizes); ++f) {
    if (rule.kinds[f] != FactorKind::kWhole) {
      if (f != queries) shape.batch *= sizes[f];
    } else if (Has(rule.operands[1], f) && Has(rule.operands[2], f)) {
      shape.keys = sizes[f];
    }
  }
  Product product{kernels_.Attention(shape, node.type)};
  shape.backward = true;
  if (model_.ops[n].has_gradient) product.backward = kernels_.Attention(shape, node.type);
  return product;
}

WorkModel::Product WorkModel::Price(int n, double rows) const {
  const Op& op = model_.ops[n];
  const Node& node = model_.graph[n];
  if (op.kind == Op::Kind::kMatMul) return PriceMatMul(n, rows);
  if (op.kind == Op::Kind::kAttention) return PriceAttention(n, rows);
  const Shares shares = SharesOf(n, rows);
  const double result = shares.result * model_.Bytes(n);
  const double passes = op.has_gradient ? 1 : 0;
  if (op.kind == Op::Kind::kOtherProduct) {
    const double seconds =
        kernels_.Roofline(node.matmul_flops * shares.work, node.type, 2 * result);
    return {seconds, seconds * BackwardPasses(model_, n), seconds * passes};
  }
  if (op.kind == Op::Kind::kLookup) {
    const int table = node.operands[0].node;
    const double cleared = table < 0 ? 0 : SharesOf(table, rows).result * model_.Bytes(table);
    return {kernels_.MemoryBound(2 * result), passes * kernels_.MemoryBound(3 * result + cleared)};
  }
  const double launch = op.ends_kernel ? 0 : kernels_.MemoryBound(0);
  const double seconds = kernels_.MemoryBound(op.moved_bytes * shares.work) - launch;
  return {seconds, passes * kStreamingBackward * seconds};
}

void WorkModel::AddTransfers(double rows, Work& work) const {
  for (size_t a = 0; a < mesh_.size(); ++a) {
    if (mesh_[a].layout == nullptr) continue;
    for (const AxisLayout::Transfer& transfer : mesh_[a].layout->transfers) {
      const int n = transfer.node;
      const double own = mesh_[a].layout->ops[n].result;
      const double bytes = model_.Bytes(n) * SharesOf(n, rows).result / own;
      const double seconds =
          model_.ops[n].count *
          (transfer.kind == proto::ALL_TO_ALL
               ? problem_.cluster.ExchangeSeconds(bytes / static_cast<double>(mesh_[a].size),
                                                  spreads_[a].nodes > 1)
               : problem_.cluster.CollectiveSeconds(transfer.kind, spreads_[a], bytes));
      (transfer.is_backward ? work.backward_seconds : work.forward_seconds) += seconds;
      if (model_.ops[n].is_weight && transfer.kind == proto::ALL_GATHER && !transfer.is_backward) {
        for (double& kept : work.kept_bytes) kept += model_.ops[n].count * bytes;
      }
      for (int mode = 0; mode < kRecomputeModes && !transfer.is_backward; ++mode) {
        if (model_.ops[n].redone[mode]) work.redo_seconds[mode] += seconds;
      }
    }
  }
}

Work WorkModel::Of(int64_t microbatches) const {
  auto per_rank = [&](int64_t rows) { return static_cast<double>(DivideUp(rows, batch_ways_)); };
  const double rows = per_rank(DivideUp(model_.batch, microbatches)) / per_rank(model_.batch);
  Work work;
  double largest = 0;
  for (int n = 0; n < std::ssize(model_.ops); ++n) {
    const Op& op = model_.ops[n];
    if (op.kind <= Op::Kind::kView || op.is_weight) continue;
    if (op.kind == Op::Kind::kStreaming && op.moved_bytes == 0 && op.kept == op.held &&
        op.kept == ByMode<bool>{})
      continue;
    const Product product = Price(n, rows);
    work.forward_seconds += op.count * product.forward;
    work.backward_seconds += op.count * product.backward;
    work.weight_gradient_seconds += op.count * product.weight_gradient;
    const double bytes = model_.Bytes(n) * SharesOf(n, rows).kept;
    if (op.kind != Op::Kind::kStreaming || op.ends_kernel) largest = std::max(largest, bytes);
    for (int mode = 0; mode < kRecomputeModes; ++mode) {
      if (op.redone[mode]) work.redo_seconds[mode] += op.count * product.forward;
      if (op.kept[mode]) work.kept_bytes[mode] += op.count * bytes;
      if (op.held[mode])
        work.passing_bytes[mode] += op.count * bytes / static_cast<double>(model_.segments[mode]);
    }
  }
  for (double& bytes : work.passing_bytes) bytes += kLiveCopies * largest;
  AddTransfers(rows, work);
  return work;
}

double WorkModel::LeastSeconds() const {
  Work work;
  AddTransfers(1, work);
  double seconds = work.forward_seconds + work.backward_seconds;
  for (int n = 0; n < std::ssize(model_.ops); ++n) {
    if (!model_.ops[n].IsProduct()) continue;
    seconds +=
        kernels_.Roofline(StepFlopsOf(model_, n) * SharesOf(n, 1).work, model_.graph[n].type, 0);
  }
  return seconds / static_cast<double>(WorkersOf(mesh_));
}

Holdings WorkModel::Held() const {
  Holdings held;
  for (int n = 0; n < std::ssize(model_.ops); ++n) {
    const Op& op = model_.ops[n];
    if (!op.IsSource()) continue;
    const double share = SharesOf(n, 1).result;
    const double elements = op.count * share * model_.Elements(n);
    const double bytes = op.count * share * model_.Bytes(n);
    if (op.kind != Op::Kind::kParameter) {
      held.other_bytes += bytes;
      continue;
    }
    held.used_bytes += elements * op.used_width;
    held.largest_elements = std::max(held.largest_elements, elements / op.count);
    (op.has_gradient ? held.master_bytes : held.frozen_bytes) += bytes;
    if (!op.has_gradient) continue;
    held.trained_elements += elements;
    held.trained_used_bytes += elements * op.used_width;
    held.trained_tensors += op.count;
    if (op.is_tied) held.shared_elements += elements;
    AxisSet axes = 0;
    for (size_t a = 0; a < mesh_.size(); ++a) {
      if (mesh_[a].layout != nullptr && mesh_[a].layout->ops[n].reduces_gradient)
        axes |= AxisSet{1} << a;
    }
    held.reduced_elements[axes] += elements;
  }
  return held;
}

}  // namespace apcc::search
