#include "compiler/optimizer_marks.h"

#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "llvm/ADT/StringMap.h"
#include "passes/optimizer/settings.h"
#include "passes/support/op_kinds.h"
#include "passes/weights/zero_settings.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// An entry for each name of each parameter.
struct NamedParameters {
  std::vector<std::string> names;
  // Null for one that nothing reads.
  std::vector<StateOp> states;
};

NamedParameters NameParameters(const proto::Program& source, ProgramOp program) {
  llvm::StringMap<StateOp> states;
  for (StateOp state : program.getOps<StateOp>()) states[state.getName()] = state;
  NamedParameters named;
  for (const proto::Parameter& parameter : source.parameters()) {
    StateOp state = states.lookup(parameter.name());
    if (state && state.getRole() != "parameter") continue;
    named.names.emplace_back(parameter.name());
    named.names.insert(named.names.end(), parameter.aliases().begin(), parameter.aliases().end());
    named.states.resize(named.names.size(), state);
  }
  return named;
}

absl::Status MarkGroup(const proto::Optimizer::Group& group, const NamedParameters& parameters) {
  bool matches = false;
  for (auto [name, state] : llvm::zip(parameters.names, parameters.states)) {
    if (!MatchesGlob(group.pattern(), name)) continue;
    matches = true;
    if (!state) continue;
    mlir::Builder b(state->getContext());
    if (group.has_lr()) state->setDiscardableAttr(kLrAttr, b.getF64FloatAttr(group.lr()));
    if (group.has_weight_decay()) {
      state->setDiscardableAttr(kWeightDecayAttr, b.getF64FloatAttr(group.weight_decay()));
    }
  }
  if (matches) return absl::OkStatus();
  return Invalid("the optimizer's pattern ", Quoted(group.pattern()), " matches no parameter",
                 DidYouMean(group.pattern(), parameters.names));
}

void MarkAliases(const proto::Program& source, ProgramOp program) {
  llvm::StringMap<SmallVector<llvm::StringRef>> aliases;
  for (const proto::Parameter& parameter : source.parameters()) {
    for (const std::string& alias : parameter.aliases()) aliases[parameter.name()].push_back(alias);
  }
  mlir::Builder b(program.getContext());
  for (StateOp state : program.getOps<StateOp>()) {
    if (const auto found = aliases.find(state.getName()); found != aliases.end()) {
      state->setDiscardableAttr(kAliasesAttr, b.getStrArrayAttr(found->second));
    }
  }
}

bool ScalesLoss(const proto::Job& job, ProgramOp program) {
  if (job.optimizer().has_loss_scaling() || job.precision() == proto::F16) return true;
  return job.precision() != proto::BF16 &&
         llvm::any_of(program.getOps<StateOp>(), [](StateOp state) {
           return IsParameter(state) && ElementTypeOf(state.getType()) == proto::F16;
         });
}

}  // namespace

absl::Status MarkOptimizerSettings(const proto::Program& source, const proto::Job& job,
                                   ProgramOp program) {
  if (!job.modules().empty()) MarkAliases(source, program);
  if (!job.has_optimizer()) return absl::OkStatus();
  if (ScalesLoss(job, program)) {
    program->setDiscardableAttr(kScalesLossAttr, mlir::UnitAttr::get(program.getContext()));
  }
  const NamedParameters parameters = NameParameters(source, program);
  for (const proto::Optimizer::Group& group : job.optimizer().groups()) {
    ABSL_RETURN_IF_ERROR(MarkGroup(group, parameters));
  }
  return absl::OkStatus();
}

}  // namespace apcc
