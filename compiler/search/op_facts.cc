#include "compiler/search/op_facts.h"

#include <algorithm>
#include <vector>

#include "passes/autodiff/trained.h"
#include "passes/precision/widening.h"
#include "passes/recompute/candidates.h"
#include "passes/stages/model_graph.h"
#include "passes/stages/op_habits.h"
#include "passes/support/op_kinds.h"

namespace apcc::search {
namespace {

using completion::Node;

Op::Kind KindOf(Operation* op) {
  if (llvm::isa<InputOp>(op)) return Op::Kind::kInput;
  if (llvm::isa<StateOp>(op)) {
    return IsParameter(op) ? Op::Kind::kParameter : Op::Kind::kBuffer;
  }
  if (IsView(op) || llvm::isa<ConstraintOp, StopGradientOp>(op)) return Op::Kind::kView;
  if (llvm::isa<GatherOp>(op)) return Op::Kind::kLookup;
  if (llvm::isa<AttentionOp>(op)) return Op::Kind::kAttention;
  if (llvm::isa<EinsumOp>(op)) return Op::Kind::kMatMul;
  return IsProduct(op) ? Op::Kind::kOtherProduct : Op::Kind::kStreaming;
}

template <typename Reader>
bool IsReadAs(Operation* parameter) {
  return AnyReader(parameter->getResult(0), [](Operation* reader) {
    return llvm::isa<Reader>(reader) ||
           (IsNarrowing(reader) && AnyReader(reader->getResult(0), llvm::IsaPred<Reader>));
  });
}

class Describer {
 public:
  Describer(const completion::ProgramGraph& described, const ForwardPass& forward, Model& model)
      : described_(described), forward_(forward), model_(model) {}

  void Describe(int n, bool trains) {
    Operation* op = described_.ops()[n];
    const std::vector<int> operands = OperandsOf(n);
    Op& facts = model_.ops.emplace_back(Op{.kind = KindOf(op), .is_weight = forward_.IsWeight(op)});
    facts.has_gradient =
        trains && IsFloat(model_.graph[n].type) && !llvm::isa<StopGradientOp>(op) &&
        (op->hasAttr(kTrainedAttr) ||
         llvm::any_of(operands, [&](int operand) { return model_.ops[operand].has_gradient; }));
    if (auto input = llvm::dyn_cast<InputOp>(op)) facts.names = {input.getName().str()};
    if (facts.kind == Op::Kind::kParameter) {
      facts.names = {llvm::cast<StateOp>(op).getName().str()};
      facts.is_tied = IsReadAs<GatherOp>(op) && IsReadAs<EinsumOp>(op);
      const bool narrows = llvm::any_of(op->getUsers(), IsNarrowing);
      facts.used_width = static_cast<int>(ByteWidth(model_.graph[n].type)) / (narrows ? 2 : 1);
    }
    if (auto attention = llvm::dyn_cast<AttentionOp>(op)) {
      facts.is_causal = llvm::any_of(attention.getSpec().getComparisons().asArrayRef(), [](int f) {
        return f == proto::LESS || f == proto::LESS_EQUAL;
      });
    }
    roots_.push_back(facts.kind == Op::Kind::kView && !operands.empty() ? roots_[operands[0]] : n);
    is_fused_away_.push_back(stages::IsFusedAway(op) && !llvm::isa<ReduceOp, LogSumExpOp>(op));
    is_read_.push_back(false);
    stored_as_.push_back(StoredAs(n));
    if (facts.kind == Op::Kind::kStreaming && !facts.is_weight) CountBytes(n);
  }

  // `segments` has a number for each node that lies in one.
  void FindKept(int mode, const std::vector<int>& segments) {
    for (int n = static_cast<int>(segments.size()); n-- > 0;) {
      const bool is_redone = model_.ops[n].redone[mode];
      for (const int operand : OperandsOf(n)) {
        if (!IsActivation(operand) || !(is_redone || GradientReads(n, operand))) continue;
        const int value = stored_as_[operand];
        auto is_inside = [&](int v) { return segments[n] >= 0 && segments[v] == segments[n]; };
        if (is_inside(operand)) model_.ops[operand].redone[mode] = true;
        if (!is_inside(value)) {
          model_.ops[value].kept[mode] = true;
        } else if (GradientReads(n, operand)) {
          model_.ops[value].held[mode] = true;
        }
      }
    }
  }

 private:
  std::vector<int> OperandsOf(int n) const {
    std::vector<int> operands;
    for (const Node::Operand& operand : model_.graph[n].operands) {
      if (operand.node != Node::kConstant) operands.push_back(operand.node);
    }
    return operands;
  }

  bool IsActivation(int n) const {
    return !model_.ops[n].is_weight && !forward_.IsTable(described_.ops()[n]);
  }

  bool GradientReads(int n, int operand) const {
    if (!model_.ops[n].has_gradient) return false;
    const std::vector<int> operands = OperandsOf(n);
    auto has_gradient = [&](int v) { return model_.ops[v].has_gradient; };
    if (model_.ops[n].kind == Op::Kind::kMatMul && operands.size() == 2) {
      return has_gradient(operands[operands[0] == operand ? 1 : 0]);
    }
    return stages::GradientReadsOperands(
        described_.ops()[n], operands.size() > 1 && llvm::all_of(operands, has_gradient));
  }

  // A view, or a fused op of one activation, is had again from that at no cost.
  int StoredAs(int n) const {
    if (model_.ops[n].kind != Op::Kind::kView && !is_fused_away_[n]) return n;
    int source = n;
    for (const int operand : OperandsOf(n)) {
      if (!IsActivation(operand) || model_.Elements(roots_[operand]) * 2 < model_.Elements(n))
        continue;
      if (source != n && source != stored_as_[operand]) return n;
      source = stored_as_[operand];
    }
    return source;
  }

  void CountBytes(int n) {
    Op& facts = model_.ops[n];
    facts.ends_kernel = !is_fused_away_[n];
    if (facts.ends_kernel) facts.moved_bytes = model_.Bytes(n);
    for (const int operand : OperandsOf(n)) {
      const int root = roots_[operand];
      if (is_fused_away_[root] || !IsActivation(root) || is_read_[operand]) continue;
      is_read_[operand] = true;
      facts.moved_bytes += std::min(model_.Bytes(operand), model_.Bytes(root));
    }
  }

  const completion::ProgramGraph& described_;
  const ForwardPass& forward_;
  Model& model_;
  // The node whose memory each shows.
  std::vector<int> roots_;
  std::vector<int> stored_as_;
  std::vector<bool> is_fused_away_;
  std::vector<bool> is_read_;
};

}  // namespace

void DescribeOps(ProgramOp program, const completion::ProgramGraph& described,
                 const ForwardPass& forward, const proto::Job& job, Model& model) {
  Describer describer(described, forward, model);
  for (int n = 0; n < std::ssize(model.graph); ++n) describer.Describe(n, job.has_optimizer());
  for (int mode = 0; mode < kRecomputeModes && job.has_optimizer(); ++mode) {
    proto::Job asking = job;
    asking.set_recompute(static_cast<proto::Recompute>(mode));
    const Candidates candidates = FindCandidates(program, forward, asking);
    std::vector<int> segments(model.graph.size(), -1);
    int number = 0;
    for (const Candidate& each :
         llvm::concat<const Candidate>(candidates.blocks, candidates.attentions)) {
      for (Operation* op : each.ops) {
        const int n = op->getNumResults() == 1 ? described.NodeOf(op->getResult(0)) : -1;
        if (n >= 0 && segments[n] < 0) segments[n] = number;
      }
      ++number;
    }
    model.segments[mode] =
        std::ssize(candidates.blocks.empty() ? candidates.attentions : candidates.blocks);
    describer.FindKept(mode, segments);
  }
}

}  // namespace apcc::search
