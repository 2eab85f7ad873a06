#include "compiler/oracle.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "compiler/workspace.h"
#include "ir/dialect/interpreter.h"
#include "passes/optimizer/settings.h"
#include "passes/precision/parameters.h"

namespace apcc {

struct Oracle::Data {
  Workspace workspace;
  HostTensors state;
};

Oracle::Oracle(std::unique_ptr<Data> data) : data_(std::move(data)) {}
Oracle::Oracle(Oracle&&) noexcept = default;
Oracle& Oracle::operator=(Oracle&&) noexcept = default;
Oracle::~Oracle() = default;

// The program is not simplified, so that a check covers simplification too.
absl::StatusOr<Oracle> Oracle::Create(const proto::Program& program, const proto::Job& job,
                                      HostTensors weights) {
  auto data = std::make_unique<Data>();
  data->state = std::move(weights);
  ABSL_RETURN_IF_ERROR(data->workspace.Import(program, job));
  // The oracle never rounds, so it only needs to know which parameters have masters.
  AddMasters(data->workspace.program());
  for (StateOp state : data->workspace.program().getOps<StateOp>()) {
    const auto given = data->state.find(state.getName().str());
    const ElementType type = ElementTypeOf(state.getType());
    if (given != data->state.end() && IsFloat(given->second.type) && IsFloat(type)) {
      given->second.type = type;
    }
  }
  // Doubles neither overflow nor lose small gradients, so the oracle skips no step.
  data->workspace.program()->removeDiscardableAttr(kScalesLossAttr);
  mlir::PassManager passes(&data->workspace.context());
  AddTrainingPasses(passes.nest<ProgramOp>(), job);
  ABSL_RETURN_IF_ERROR(data->workspace.Run(passes));
  return Oracle(std::move(data));
}

absl::StatusOr<HostTensors> Oracle::Step(const HostTensors& inputs) {
  return Interpret(data_->workspace.program(), inputs, data_->state);
}

const HostTensors& Oracle::state() const { return data_->state; }

}  // namespace apcc
