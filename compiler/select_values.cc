#include "compiler/select_values.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/dialect/builder.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Patterns = google::protobuf::RepeatedPtrField<std::string>;
using NamedValue = std::pair<std::string, Value>;

absl::Status MarkLoss(ProgramOp program, std::string_view name) {
  std::vector<std::string> outputs;
  SmallVector<OutputOp> candidates;
  for (OutputOp output : program.getOps<OutputOp>()) {
    const TensorType type = TypeOf(output.getValue());
    outputs.push_back(absl::StrCat("'", output.getName().str(), "' ",
                                   TypeName(ElementTypeOf(type), type.getShape())));
    if (type.getNumElements() == 1 && IsFloat(ElementTypeOf(type)) &&
        (name.empty() || output.getName().str() == name)) {
      candidates.push_back(output);
    }
  }
  if (candidates.size() == 1) {
    candidates.front().setLoss(true);
    return absl::OkStatus();
  }
  std::string problem = absl::StrCat("the loss '", name, "' is not a scalar float output");
  if (name.empty()) {
    problem = candidates.empty()
                  ? "training needs a scalar float output; export the model with its loss"
                  : "several outputs could be the loss; choose one with --loss";
  }
  return Invalid(problem, ". The outputs are ", absl::StrJoin(outputs, ", "));
}

// In program order.
absl::StatusOr<std::vector<NamedValue>> Matching(const Patterns& patterns,
                                                 const LoweredProgram& lowered) {
  std::vector<bool> matched(lowered.values.size());
  for (const std::string& pattern : patterns) {
    bool any = false;
    for (auto [i, named] : llvm::enumerate(lowered.values)) {
      if (MatchesGlob(pattern, named.first)) matched[i] = any = true;
    }
    if (!any) return NoValueMatches(pattern, lowered);
  }
  std::vector<NamedValue> values;
  for (auto [i, named] : llvm::enumerate(lowered.values)) {
    if (matched[i]) values.push_back(named);
  }
  return values;
}

}  // namespace

absl::Status SelectOutputs(const proto::Program& program, const proto::Job& job,
                           LoweredProgram& lowered) {
  ProgramOp step = *lowered.module->getOps<ProgramOp>().begin();
  if (job.has_optimizer()) ABSL_RETURN_IF_ERROR(MarkLoss(step, job.loss()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedValue> kept, Matching(job.keep_outputs(), lowered));

  // A plan has one tensor of each name.
  absl::flat_hash_set<std::string> taken;
  for (const proto::Input& input : program.inputs()) taken.insert(input.name());
  for (const proto::Parameter& parameter : program.parameters()) {
    taken.insert(parameter.name());
    taken.insert(parameter.aliases().begin(), parameter.aliases().end());
  }
  const auto outputs = llvm::to_vector(step.getOps<OutputOp>());
  for (OutputOp output : outputs) {
    if (output.getLoss() || !job.has_optimizer()) taken.insert(output.getName().str());
  }
  // Beside the model's own outputs, which come before any state is assigned.
  Builder builder(outputs.back());
  builder.ops().setInsertionPointAfter(outputs.back());
  for (const auto& [name, value] : kept) {
    builder.set_location(MakeLocation(step.getContext(), {name}));
    if (taken.insert(name).second) builder.Output(name, value);
  }
  for (OutputOp output : outputs) {
    if (job.has_optimizer() && !output.getLoss()) output.erase();
  }
  return absl::OkStatus();
}

absl::Status StopParameters(const proto::Job& job, LoweredProgram& lowered) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedValue> named,
                        Matching(job.stop_gradient(), lowered));
  llvm::DenseMap<Value, Value> stopped;
  for (const auto& [name, value] : named) {
    if (!value.getDefiningOp<StateOp>() || stopped.contains(value)) continue;
    Builder builder(value.getDefiningOp());
    builder.ops().setInsertionPointAfterValue(value);
    stopped[value] = builder.StopGradient(value);
    ReadThrough(value, stopped[value].getDefiningOp());
  }
  for (LoweredNode& node : lowered.nodes) {
    for (Value& input : node.inputs) input = stopped.lookup_or(input, input);
  }
  return absl::OkStatus();
}

absl::Status NoValueMatches(std::string_view pattern, const LoweredProgram& lowered) {
  const auto names = llvm::make_first_range(lowered.values);
  return Invalid("the pattern '", pattern, "' matches no input, parameter, output or inner value",
                 DidYouMean(pattern, std::vector<std::string>(names.begin(), names.end())));
}

void ReadThrough(Value value, Operation* reader) {
  value.replaceUsesWithIf(reader->getResult(0), [&](mlir::OpOperand& use) {
    return use.getOwner() != reader &&
           !(llvm::isa<AssignOp>(use.getOwner()) && use.getOperandNumber() == 0);
  });
}

}  // namespace apcc
