#include "api/copy_state.h"

#include <map>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "runtime/checkpoint/plan_state.h"
#include "runtime/float_conversion.h"
#include "runtime/plan_tensors.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::api {
namespace {

using checkpoint::StateTensor;
using Sources = std::map<std::string_view, const StateTensor*>;

runtime::TensorSpec SpecAt(const PlanSession& of, int index) {
  return runtime::SpecOf(of.plan, of.plan.message().tensors(index));
}

absl::Status CheckSameState(const PlanSession& from, Sources sources, const PlanSession& to,
                            const std::vector<StateTensor>& state) {
  auto differs = [](std::string_view name) {
    return Invalid("the sessions are of other models or optimizers: they differ in ", Quoted(name));
  };
  for (const StateTensor& tensor : state) {
    const runtime::TensorSpec needed = SpecAt(to, tensor.index);
    const auto source = sources.extract(needed.name);
    if (!source) return differs(needed.name);
    const runtime::TensorSpec found = SpecAt(from, source.mapped()->index);
    if (found.shape != needed.shape || !runtime::LoadsAs(found.type, needed.type) ||
        source.mapped()->counter.has_value() != tensor.counter.has_value()) {
      return differs(needed.name);
    }
  }
  return sources.empty() ? absl::OkStatus() : differs(sources.begin()->first);
}

// Adam's counts lie in one vector for each mesh.
absl::Status CopyCounts(const PlanSession& from, const Sources& sources, const PlanSession& to,
                        const std::vector<StateTensor>& state) {
  std::map<int, runtime::Tensor> old_counts;
  std::map<int, runtime::Tensor> new_counts;
  auto element = [](const PlanSession& of, auto& counts,
                    checkpoint::Counter counter) -> absl::StatusOr<char*> {
    const auto [entry, is_new] = counts.try_emplace(counter.tensor);
    if (is_new) {
      ABSL_ASSIGN_OR_RETURN(entry->second, of.session.ReadTensorAt(counter.tensor));
    }
    return &entry->second.bytes[counter.element * ByteWidth(entry->second.type)];
  };
  for (const StateTensor& tensor : state) {
    if (!tensor.counter) continue;
    const checkpoint::Counter source = *sources.at(tensor.description.name())->counter;
    ABSL_ASSIGN_OR_RETURN(const char* count, element(from, old_counts, source));
    ABSL_ASSIGN_OR_RETURN(char* place, element(to, new_counts, *tensor.counter));
    StoreInt(new_counts[tensor.counter->tensor].type,
             LoadInt(old_counts[source.tensor].type, count), place);
  }
  for (const auto& [index, counts] : new_counts) {
    ABSL_RETURN_IF_ERROR(to.session.WriteTensorAt(index, counts.view()));
  }
  return absl::OkStatus();
}

// Each mesh has its own copy of the step's number.
absl::Status CopyScheduleStep(const PlanSession& from, const PlanSession& to) {
  auto copies = [](const plan::Plan& plan) {
    std::vector<int> indices;
    for (int i = 0; i < plan.message().tensors_size(); ++i) {
      if (checkpoint::IsScheduleStep(plan, plan.message().tensors(i))) indices.push_back(i);
    }
    return indices;
  };
  const std::vector<int> sources = copies(from.plan);
  if (sources.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const runtime::Tensor step, from.session.ReadTensorAt(sources.front()));
  for (const int index : copies(to.plan)) {
    ABSL_RETURN_IF_ERROR(WriteNumber(to, index, LoadDouble(step.type, step.bytes.data())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CopyState(const PlanSession& from, const PlanSession& to) {
  const std::vector<StateTensor> given = checkpoint::StateOf(from.plan);
  const std::vector<StateTensor> state = checkpoint::StateOf(to.plan);
  Sources sources;
  for (const StateTensor& tensor : given) sources[tensor.description.name()] = &tensor;
  ABSL_RETURN_IF_ERROR(CheckSameState(from, sources, to, state));
  for (const StateTensor& tensor : state) {
    ABSL_ASSIGN_OR_RETURN(const runtime::Tensor values,
                          from.session.ReadTensorAt(sources.at(tensor.description.name())->index));
    ABSL_RETURN_IF_ERROR(WriteConverted(to, tensor.index, values.view()));
    for (const int copy : tensor.copies)
      ABSL_RETURN_IF_ERROR(WriteConverted(to, copy, values.view()));
  }
  ABSL_RETURN_IF_ERROR(CopyCounts(from, sources, to, state));
  return CopyScheduleStep(from, to);
}

absl::Status WriteConverted(const PlanSession& to, int index, const runtime::TensorView& values) {
  const runtime::TensorSpec spec = SpecAt(to, index);
  if (values.type == spec.type || values.shape != spec.shape ||
      !runtime::LoadsAs(values.type, spec.type)) {
    return to.session.WriteTensorAt(index, values);
  }
  const auto converted = runtime::Converted(
      runtime::StoredInitializer(values.type, values.bytes, nullptr), values.type, spec.type);
  std::string space(spec.bytes(), '\0');
  const std::string_view bytes = converted->Read(0, absl::MakeSpan(space));
  if (const std::optional<double> value = converted->FindOverflow(0, bytes)) {
    return Invalid("the value ", *value, " for ", Quoted(spec.name), " does not fit ",
                   TypeName(spec.type));
  }
  return to.session.WriteTensorAt(index, {spec.type, spec.shape, bytes});
}

absl::Status WriteNumber(const PlanSession& to, int index, double value) {
  const runtime::TensorSpec spec = SpecAt(to, index);
  std::string bytes(spec.bytes(), '\0');
  for (size_t at = 0; at < bytes.size(); at += ByteWidth(spec.type))
    StoreDouble(spec.type, value, &bytes[at]);
  return to.session.WriteTensorAt(index, {spec.type, spec.shape, bytes});
}

}  // namespace apcc::api
